package packages

import (
	"os"
	"testing"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/test/rig"
)

func TestALinkIsDpkgsIfItWasThereWhenItsPackageWasUnpacked(t *testing.T) {
	root := t.TempDir()
	const list = "/var/lib/dpkg/info/p.list"
	rig.Must(t, os.MkdirAll(root+"/var/lib/dpkg/info", 0o755))
	rig.Must(t, os.WriteFile(root+"/var/lib/dpkg/status", []byte("Package: p\nConffiles:\n /conffile 0cc175b9c0f1b6a831c399e269772661\n"), 0o644))
	rig.Must(t, os.WriteFile(root+list, []byte("/link\n/conffile\n"), 0o644))
	for _, link := range []string{"/link", "/conffile", "/unlisted"} {
		rig.Must(t, os.Symlink("target", root+link))
	}
	h, err := host.Open(root)
	rig.Must(t, err)
	defer h.Close()
	for _, tc := range []struct {
		link     string
		unpacked time.Duration
		intact   bool
	}{{"/link", time.Hour, true}, {"/link", -time.Hour, false}, {"/conffile", time.Hour, false}, {"/unlisted", time.Hour, false}} {
		rig.Must(t, os.Chtimes(root+list, time.Time{}, time.Now().Add(tc.unpacked)))
		if got := Open(t.Context(), h, h.Tree()).State(tc.link) == plan.PackageIntact; got != tc.intact {
			t.Errorf("%+v: got %v", tc, got)
		}
	}
}
