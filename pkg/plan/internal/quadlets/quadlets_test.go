package quadlets

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

func TestEachManagerHasItsOwnQuadlets(t *testing.T) {
	blobs, nodes := config.MemBlobs{}, map[string]model.Node{}
	for file, text := range map[string]string{
		"sub/web.container":      "[Container]\nNetwork=lan.network",
		"lan.network":            "[Network]",
		"users/all.volume":       "[Volume]",
		"users/1000/a.container": "[Container]\nServiceName=mine",
		"users/1001/b.container": "[Container]",
	} {
		nodes[Dir+"/"+file] = model.Node{Type: model.File, Content: blobs.Add([]byte(text))}
	}
	v := hostview.NewView(hostview.NewSnapshot(hostview.NewMemTree(nodes, blobs)), blobs, 0)
	for want, dirs := range map[string][]string{
		"lan-network.service web.service": {Dir},
		"all-volume.service mine.service": {UsersDir + "/1000", UsersDir},
	} {
		if got := strings.Join(slices.Sorted(maps.Keys(Read(v, dirs))), " "); got != want {
			t.Errorf("in %s: got %s, want %s", dirs, got, want)
		}
	}
	if got := Read(v, []string{Dir})["web.service"].Value("Unit", "Requires"); got != "lan-network.service" {
		t.Errorf("the container requires %q, and not its network", got)
	}
}
