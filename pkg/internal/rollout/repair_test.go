package rollout

import (
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/internal/member"
	"github.com/mcagent/mcagent/test/rig"
)

// nodeInRepair reads a node as [node] does, with the flags hold, needsSlot, hasSlot and ended.
func nodeInRepair(text string) Node {
	n := node(text)
	has := func(flag string) bool { return strings.Contains(text, " "+flag) }
	if n.OnHold = has("hold"); has("needsSlot") || has("hasSlot") {
		n.Instructions.Drift = member.DriftRequests{Repair: 1, RepairHasSlot: has("hasSlot")}
		n.Feedback.Repair = member.Repair{Request: 1, NeedsSlot: !has("ended"), Ended: has("ended")}
	}
	return n
}

func TestRepairsAndHolds(t *testing.T) {
	for _, tt := range []struct{ name, spec, nodes, want string }{
		{"repairs keep to the budget", "", "a B needsSlot, b B needsSlot", "slot:a"},
		{"a repair holds its slot until it ends", "", "a B hasSlot, b B needsSlot", ""},
		{"an ended repair passes its slot on", "", "a B hasSlot ended, b B needsSlot", "ended:a slot:b"},
		{"a repair waits for an update", "", "a B needsSlot, b A>B working", "NodeUpdating b"},
		{"an update waits for a repair", "", "a B hasSlot, b A", "NodeUpdating a"},
		{"a repair waits for a node that is down", "", "a B needsSlot, b B down", ""},
		{"a failed node is repaired in its own slot", "", "a A>B failed needsSlot, b A", "slot:a NodeFailed a"},
		{"a paused pool gives no slot", "paused: true", "a B needsSlot", ""},
		{"a closed window gives no slot", `windows: [{start: "02:00", end: "03:00", zone: UTC}]`, "a B needsSlot", "wake:2h0m0s"},
		{"a paused node gets no slot", "", "a B paused needsSlot", ""},
		{"one of the control plane at a time", "maxUnavailable: 3", "a B cp needsSlot, b B cp needsSlot", "slot:a"},
		{"a hold is named", "", "a >B working hold, b A", "NodeOnHold a"},
		{"a retry ends a hold though all slots are taken", "", "a >B working hold, b >B working hold retry", "retry:b NodeOnHold a"},
		{"a retry ends the hold of a node that looks done", "", "a B hold retry", "retry:a"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			in := Input{Pool: poolWith(t, tt.spec), Target: "B", Stable: "A", Now: epoch}
			for text := range strings.SplitSeq(tt.nodes, ",") {
				in.Nodes = append(in.Nodes, nodeInRepair(text))
			}
			d := Next(in)
			var words []string
			for _, i := range d.Instruct {
				if drift := i.Instructions.Drift; drift.RepairHasSlot {
					words = append(words, "slot:"+i.Node)
				} else if drift.Repair == 0 {
					words = append(words, "ended:"+i.Node)
				}
			}
			rig.Equal(t, "the decision", strings.TrimSpace(strings.Join(append(words, describe(d)), " ")), tt.want)
		})
	}
}

func TestASecondRequestToRepairKeepsTheSlotOfTheFirst(t *testing.T) {
	again, err := new(nodeInRepair("a B hasSlot")).AskRepair()
	rig.Must(t, err)
	rig.Equal(t, "during the first", again.Drift, member.DriftRequests{Repair: 1, RepairHasSlot: true})
	again, err = new(nodeInRepair("a B hasSlot ended")).AskRepair()
	rig.Must(t, err)
	rig.Equal(t, "after the first", again.Drift, member.DriftRequests{Repair: 2})
}

func TestOnlyARetryOfTheNodeItselfEndsItsHold(t *testing.T) {
	held := nodeInRepair("a B hold")
	rig.Equal(t, "the node's", Request{Verb: Retry, Node: "a"}.Apply(&Controls{}, held), true)
	rig.Equal(t, "the pool's", Request{Verb: Retry, Pool: "p"}.Apply(&Controls{}, held), false)
	rig.Contains(t, held.Note(), "mcagent retry --node a")
}
