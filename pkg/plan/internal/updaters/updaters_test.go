package updaters

import (
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

func TestSettingsTurnAnUpdaterOnAndOff(t *testing.T) {
	for _, c := range []struct {
		updates    func(*hostview.View) bool
		file, text string
		want       bool
	}{
		{zincatiUpdates, "/etc/other", "", true},
		{zincatiUpdates, "/etc/zincati/config.d/90.toml", "[updates]\nenabled = false\n", false},
		{rpmOSTreeUpdates, "/etc/rpm-ostreed.conf", "AutomaticUpdatePolicy=check\n", false},
		{rpmOSTreeUpdates, "/etc/rpm-ostreed.conf", "AutomaticUpdatePolicy=stage\n", true},
	} {
		blobs := config.MemBlobs{}
		tree := hostview.NewMemTree(map[string]model.Node{c.file: {Type: model.File, Content: blobs.Add([]byte(c.text))}}, blobs)
		if got := c.updates(hostview.NewView(hostview.NewSnapshot(tree), blobs, 0)); got != c.want {
			t.Errorf("with %q in %s: got %v", c.text, c.file, got)
		}
	}
}
