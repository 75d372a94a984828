package rollout

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/display"
	"github.com/mcagent/mcagent/pkg/internal/member"
	"github.com/mcagent/mcagent/pkg/policy"
)

// downGrace is how long a node that is down is waited for. Its agent may
// still run, or be connecting to a server that has just started.
const downGrace = 5 * time.Second

// VerifyRequest asks which paths have drifted on one node, or on those of a pool.
// Its JSON is part of the fleet's protocol.
type VerifyRequest struct {
	Node string `json:"host,omitempty"`
	Pool string `json:"pool,omitempty"`
	// Timeout is how long to wait for the answers.
	Timeout time.Duration `json:"timeout"`
}

// Verification is a [VerifyRequest] under way. It holds, by node, the number of the request
// that the node was sent. An answer to a later one is as fresh, so several may run at once.
type Verification map[string]uint64

// Ask returns the instructions that make n compare itself with its config.
func (v Verification) Ask(n Node) member.Instructions {
	v[n.Name] = max(n.Instructions.Drift.Verify, n.Feedback.Drift.Request) + 1
	n.Instructions.Drift.Verify = v[n.Name]
	return n.Instructions
}

// DriftReport is the output of 'verify --pool'. Its JSON is also part of the fleet's protocol.
type DriftReport struct {
	Drifted bool `json:"drifted"`
	// Hosts has those that were compared, and Unanswered the others. Both are sorted by name.
	Hosts      []HostDrift  `json:"hosts"`
	Unanswered []Unverified `json:"unanswered"`
}

// HostDrift is what 'verify' would say on one host.
type HostDrift struct {
	Name       string          `json:"name"`
	Generation uint64          `json:"generation"`
	Drifted    bool            `json:"drifted"`
	Changes    []policy.Change `json:"changes"`
	// Omitted counts the differences that did not fit in the host's answer.
	Omitted int `json:"omitted,omitempty"`
	// Held is set if a local change holds the host. Changes are then relative to that
	// change, and the host counts as drifted, since it does not follow its pool.
	Held bool `json:"held,omitempty"`
}

// Unverified is a host that was not compared.
type Unverified struct {
	Name string `json:"name"`
	Why  string `json:"why"`
}

// Report gathers the answers of the nodes that were asked, and says whether any is still worth waiting for.
func (v Verification) Report(nodes []Node, waited time.Duration) (report DriftReport, waiting bool) {
	report = DriftReport{Hosts: []HostDrift{}, Unanswered: []Unverified{}}
	for _, n := range slices.SortedFunc(slices.Values(nodes), func(a, b Node) int { return cmp.Compare(a.Name, b.Name) }) {
		request, asked := v[n.Name]
		switch d := n.Feedback.Drift; {
		case !asked:
		case d.Request < request:
			report.Unanswered = append(report.Unanswered, Unverified{n.Name, whySilent(&n)})
			waiting = waiting || !n.Down || waited < downGrace
		case d.Error != "":
			report.Unanswered = append(report.Unanswered, Unverified{n.Name, d.Error})
		default:
			h := HostDrift{Name: n.Name, Generation: d.Generation, Changes: append([]policy.Change{}, d.Changes...), Omitted: d.Omitted, Held: n.OnHold}
			h.Drifted = len(h.Changes)+h.Omitted > 0 || h.Held
			report.Hosts, report.Drifted = append(report.Hosts, h), report.Drifted || h.Drifted
		}
	}
	return report, waiting
}

func whySilent(n *Node) string {
	switch {
	case n.Down:
		return "it is not ready, or not connected"
	case n.Working:
		return "it is in the middle of an update"
	}
	return "its agent is not running, is busy, or is too old to be asked"
}

// WriteText writes the drift host by host. commandFlags is added to each command that it suggests.
func (r DriftReport) WriteText(w io.Writer, p display.Painter, commandFlags string) error {
	var b strings.Builder
	drifted := 0
	for _, h := range r.Hosts {
		if !h.Drifted {
			continue
		}
		drifted++
		name := display.Escape(h.Name)
		fmt.Fprintf(&b, "%s, at generation %d:\n", p.Paint(display.Bold, name), h.Generation)
		for _, c := range h.Changes {
			c.Effect = "" // Nothing is done about it yet.
			fmt.Fprintln(&b, " ", p.Change(c))
		}
		if h.Omitted > 0 {
			fmt.Fprintf(&b, "  and %d more, which 'mcagent verify' on the host lists\n", h.Omitted)
		}
		if h.Held {
			fmt.Fprintf(&b, "  A local change holds it. To end that: mcagent retry --node %s%s\n\n", name, commandFlags)
		} else {
			fmt.Fprintf(&b, "  To undo that: mcagent repair --node %s%s\n\n", name, commandFlags)
		}
	}
	for _, u := range r.Unanswered {
		fmt.Fprintln(&b, display.Escape("No answer from "+u.Name+": "+u.Why))
	}
	if drifted > 0 {
		fmt.Fprintf(&b, "%s on %d of %s.", p.Paint(display.Bold, "Drift"), drifted, display.Count(len(r.Hosts), "host"))
	} else {
		fmt.Fprintf(&b, "%s on %s.", p.Paint(display.Bold, "No drift"), display.Count(len(r.Hosts), "host"))
	}
	if len(r.Unanswered) > 0 {
		fmt.Fprintf(&b, " %d more could not be verified.", len(r.Unanswered))
	}
	_, err := fmt.Fprintln(w, b.String())
	return err
}
