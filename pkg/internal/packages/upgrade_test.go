package packages

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/test/rig"
)

func TestAnUpgradeThatOurFileHeldBackIsFinished(t *testing.T) {
	digest := func(text string) string { return config.ContentOf([]byte(text)).Digest }
	file := plan.Node{Type: plan.File}
	for name, tc := range map[string]struct {
		claim            plan.Claim
		have, left, want string
	}{
		"as shipped":        {plan.Claim{Original: file, Shipped: digest("old")}, "old", "a", "a"},
		"half done":         {plan.Claim{Original: file, Shipped: digest("old")}, "a", "a", "a"},
		"newly installed":   {plan.Claim{}, "", "a", "a"},
		"edited before":     {plan.Claim{Original: file}, "old", "a", "old"},
		"edited since":      {plan.Claim{Original: file, Shipped: digest("old")}, "edit", "a", "edit"},
		"declined before":   {plan.Claim{Declined: []string{digest("a")}}, "", "a", ""},
		"not the package's": {plan.Claim{Original: file, Shipped: digest("old")}, "old", "b", "old"},
	} {
		root := t.TempDir()
		for file, text := range map[string]string{
			"/var/lib/dpkg/status": "Package: p\nConffiles:\n /etc/p 0cc175b9c0f1b6a831c399e269772661\n",
			"/etc/p":               tc.have, "/etc/p.dpkg-dist": tc.left,
		} {
			if text != "" {
				rig.Must(t, os.MkdirAll(filepath.Dir(root+file), 0o755))
				rig.Must(t, os.WriteFile(root+file, []byte(text), 0o644))
			}
		}
		h, err := host.Open(root)
		rig.Must(t, err)
		rig.Must(t, Open(t.Context(), h, h.Tree()).finishUpgrade("/etc/p", tc.claim))
		got, _ := os.ReadFile(root + "/etc/p")
		rig.Equal(t, name, string(got), tc.want)
		rig.Equal(t, name+": the version stays", h.Exists("/etc/p.dpkg-dist"), tc.want != tc.left)
		rig.Must(t, h.Close())
	}
}
