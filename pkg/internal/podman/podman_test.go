package podman

import (
	"context"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/plan"
)

func TestARemovalRunsOnlyWhereItIsDueAndLosesNothing(t *testing.T) {
	const before, other = "2030-01-01T00:00:00Z", "2029-01-01T00:00:00Z"
	for name, tc := range map[string]struct {
		created, files string
		undo           bool
		want           string
	}{
		"the old volume goes":             {created: before, want: "stop rm"},
		"the new one stays":               {created: other, want: ""},
		"data fails the update":           {created: before, files: "a", want: "stop error"},
		"a rollback keeps the old volume": {created: before, files: "a", undo: true, want: ""},
		"a rollback saves new data":       {created: other, files: "a", undo: true, want: "stop mv rm"},
		"a rollback removes an empty one": {created: other, undo: true, want: "stop rm"},
	} {
		var did []string
		client := Client{Output: func(_ context.Context, argv ...string) ([]byte, error) {
			switch command := strings.Join(argv, " "); {
			case strings.HasPrefix(command, "podman volume ls"):
				return []byte(`[{"Name":"v","Driver":"local","Mountpoint":"/v/_data","CreatedAt":"` + before + `"}]`), nil
			case argv[0] == "find":
				return []byte(tc.files), nil
			case argv[0] == "mv":
				did = append(did, "mv")
			case command == "podman volume rm v":
				did = append(did, "rm")
			}
			return nil, nil
		}}
		removal := plan.PodmanRemoval{PodmanObject: plan.PodmanObject{Kind: plan.PodmanVolume, Name: "v"}, Created: tc.created, Undo: tc.undo}
		if _, err := client.Remove(t.Context(), removal, func() error { did = append(did, "stop"); return nil }); err != nil {
			did = append(did, "error")
		}
		if got := strings.Join(did, " "); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
