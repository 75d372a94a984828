package daemon

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

// The fixture was encoded by commit 5306b2e, with every field set.
func TestTheStateOfTheLastReleaseOpensWhole(t *testing.T) {
	data, err := os.ReadFile("testdata/daemon-5306b2e.json")
	rig.Must(t, err)
	var s storedState
	rig.Must(t, json.Unmarshal(data, &s))
	rig.Equal(t, "the target that was submitted", s.Submitted, submission{Desired{Version: "v2", Generation: 7}.targetID(), "sha256:bb"})
	rig.Equal(t, "tries and repairs", fmt.Sprint(s.Disruptions.Tries, s.Repairs["file /etc/motd"].Count), "2 3")

	again, err := json.Marshal(s)
	rig.Must(t, err)
	rig.Equal(t, "the state, written again", string(again), string(data))
}
