package rollout

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/display"
	"github.com/mcagent/mcagent/pkg/internal/member"
	"github.com/mcagent/mcagent/pkg/policy"
	"github.com/mcagent/mcagent/test/rig"
)

func TestAVerificationTakesOnlyFreshAnswersAndNamesTheSilent(t *testing.T) {
	motd := []policy.Change{{Kind: policy.KindFile, Name: "/etc/motd", Op: policy.Modify, Details: []string{"contents"}}}
	nodes, asked := []Node{node("a B"), node("b B"), node("c B down"), node("d B"), nodeInRepair("e B hold")}, Verification{}
	for i := range nodes {
		nodes[i].Feedback.Drift = member.Drift{Request: 7, Changes: motd}
		nodes[i].Instructions = asked.Ask(nodes[i])
	}
	report, waiting := asked.Report(nodes, time.Minute)
	rig.Equal(t, "the answers so far, and whether to wait", fmt.Sprint(len(report.Hosts), waiting), "0 true")

	nodes[0].Feedback.Drift = member.Drift{Request: 8, Generation: 2, Changes: motd, Omitted: 3}
	nodes[1].Feedback.Drift = member.Drift{Request: 9} // Someone else has asked since.
	nodes[3].Feedback.Drift = member.Drift{Request: 8, Error: "an update is unfinished"}
	nodes[4].Feedback.Drift = member.Drift{Request: 8, Generation: 3}
	report, waiting = asked.Report(append(nodes, node("new B")), time.Minute)
	rig.Equal(t, "whether to wait for the node that is down", waiting, false)
	var text strings.Builder
	rig.Must(t, report.WriteText(&text, display.PainterFor(&text), " --server s"))
	rig.Equal(t, "the text", text.String(), `a, at generation 2:
  ~ file /etc/motd (contents)
  and 3 more, which 'mcagent verify' on the host lists
  To undo that: mcagent repair --node a --server s

e, at generation 3:
  A local change holds it. To end that: mcagent retry --node e --server s

No answer from c: it is not ready, or not connected
No answer from d: an update is unfinished
Drift on 2 of 3 hosts. 2 more could not be verified.
`)
}

func TestAnAnswerOfMuchDriftStaysSmall(t *testing.T) {
	var answer member.Drift
	answer.SetChanges(slices.Repeat([]policy.Change{{Name: strings.Repeat("x", 100)}}, 5000))
	rig.Equal(t, "all are counted", len(answer.Changes)+answer.Omitted, 5000)
	rig.Equal(t, "it is small", len(member.Encode(member.Feedback{Drift: answer})) < 20<<10, true)
}
