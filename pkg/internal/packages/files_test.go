package packages

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/test/rig"
)

func TestWhatDpkgKnows(t *testing.T) {
	const ofA = "0cc175b9c0f1b6a831c399e269772661"
	root := t.TempDir()
	h, err := host.Open(root)
	rig.Must(t, err)
	defer h.Close()
	rig.Equal(t, "with no database", Open(t.Context(), h, h.Tree()).State("/etc/a"), plan.PackageUnknown)

	for file, text := range map[string]string{
		"/var/lib/dpkg/status":         "Package: p\nConffiles:\n /etc/a b " + ofA + " obsolete\n /etc/edited " + ofA + "\nDescription: p\n /etc/other " + ofA + "\n",
		"/var/lib/dpkg/info/p.md5sums": ofA + "  bin/tool\n",
		"/etc/a b":                     "a", "/etc/edited": "b", "/etc/other": "a", "/etc/tool": "a", "/usr/bin/tool": "a",
	} {
		rig.Must(t, os.MkdirAll(filepath.Dir(root+file), 0o755))
		rig.Must(t, os.WriteFile(root+file, []byte(text), 0o644))
	}
	rig.Must(t, os.Symlink("usr/bin", root+"/bin"))
	state := Open(t.Context(), h, h.Tree()).State
	for file, want := range map[string]plan.PackageState{
		"/etc/a b": plan.PackageIntact, "/usr/bin/tool": plan.PackageIntact, "/etc/edited": plan.PackageChanged,
		"/etc/other": plan.PackageNone, "/etc/tool": plan.PackageNone,
	} {
		rig.Equal(t, file, state(file), want)
	}
}
