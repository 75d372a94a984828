package actions

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/plan/internal/mounts"
	"github.com/mcagent/mcagent/pkg/policy"
)

// actionSet holds each action once, with what must run before it.
type actionSet struct {
	nodes []*actionNode
	byKey map[actionKey]*actionNode
	// byUnit also has the actions of addFinal.
	byUnit map[string][]*actionNode
}

type actionKey struct {
	kind   policy.ActionType
	object string
}

func keyOf(a model.Action) actionKey {
	return actionKey{a.Type, a.Unit + a.User + strings.Join(a.Command, "\x00") + a.Input.String()}
}

type actionNode struct {
	model.Action
	reasons lineSet
	after   []*actionNode
	// into is the action that does this one's job too.
	into    *actionNode
	dropped bool
}

func (s *actionSet) find(kind policy.ActionType, name string) *actionNode {
	return s.byKey[actionKey{kind, name}]
}

func (s *actionSet) reboots() bool { return s.find(policy.Reboot, "") != nil }

// add adds an action, or merges it into the one that does the same.
func (s *actionSet) add(a model.Action, reasons ...string) *actionNode {
	key := keyOf(a)
	a.Phase = phaseOf(a)
	node := s.byKey[key]
	if node == nil {
		if s.byKey == nil {
			s.byKey = map[actionKey]*actionNode{}
		}
		node = s.append(a)
		s.byKey[key] = node
	}
	node.merge(a, reasons)
	return node
}

// addFinal adds an action after dropRedundant, so that it is neither merged nor dropped.
func (s *actionSet) addFinal(a model.Action, reason string) *actionNode {
	node := s.append(a)
	node.reasons.add(reason)
	return node
}

func (s *actionSet) append(a model.Action) *actionNode {
	if s.byUnit == nil {
		s.byUnit = map[string][]*actionNode{}
	}
	node := &actionNode{Action: a}
	s.nodes, s.byUnit[a.Unit] = append(s.nodes, node), append(s.byUnit[a.Unit], node)
	return node
}

// active gives the action of one type on a unit, if it is to run.
func (s *actionSet) active(kind policy.ActionType, name string) *actionNode {
	for _, n := range s.byUnit[name] {
		if n.Type == kind && !n.dropped {
			return n
		}
	}
	return nil
}

// starts reports whether a start or a restart of a unit is to run.
func (s *actionSet) starts(name string) bool {
	return s.active(policy.Start, name) != nil || s.active(policy.Restart, name) != nil
}

// onUnits lists the actions on the manager's own units that are to run.
func (s *actionSet) onUnits() []*actionNode {
	return slices.DeleteFunc(slices.Clone(s.nodes), func(n *actionNode) bool { return n.dropped || n.Unit == "" || unit.IsForUser(n.Unit) })
}

// inherit adds the actions of an unfinished update, in their order.
func (s *actionSet) inherit(owed []model.Action) {
	var last *actionNode
	for _, a := range owed {
		if a.Type == policy.Uncordon {
			continue
		}
		node := s.add(a, a.Reasons...)
		node.reasons.add("owed by an unfinished update")
		node.runAfter(last)
		last = node
	}
}

func phaseOf(a model.Action) model.Phase {
	switch {
	case a.Type == policy.Drain:
		return model.PhaseDrain
	case a.Type == policy.Uncordon || a.Unit == agentUnit && a.Type != policy.Stop:
		return model.PhaseFinish
	}
	return cmp.Or(a.Phase, model.PhaseActivate)
}

// merge makes the node do what a asks as well. Of two answers to a failure, the
// more careful one holds.
func (n *actionNode) merge(a model.Action, reasons []string) {
	n.Optional = n.Optional && (a.Optional || a.IfActive) || n.IfActive && a.Optional
	n.IfActive = n.IfActive && a.IfActive
	n.Lasting = n.Lasting || a.Lasting
	n.Timeout = max(n.Timeout, a.Timeout)
	if a.Phase == model.PhaseWrite {
		n.Phase = model.PhaseWrite
	}
	if n.OnFailure == policy.FailReboot || a.OnFailure == policy.FailHalt {
		n.OnFailure = a.OnFailure
	}
	for _, reason := range reasons {
		n.reasons.add(reason)
	}
}

func (n *actionNode) runAfter(first *actionNode) {
	if first != nil && first != n && !slices.Contains(n.after, first) {
		n.after = append(n.after, first)
	}
}

// dropRedundant drops the actions that others make needless.
func (s *actionSet) dropRedundant() {
	reboot := s.find(policy.Reboot, "")
	for _, n := range s.nodes {
		stop, restart := s.find(policy.Stop, n.Unit), s.find(policy.Restart, n.Unit)
		switch {
		case reboot != nil:
			n.dropped = n != reboot && n.Type != policy.Drain && n.Phase != model.PhaseWrite && !n.Lasting
		case n.IfActive && stop != nil && !stop.IfActive:
			n.dropped = true
		case restart != nil && (n.Type == policy.Reload || n.Type == policy.Start) && (stop == nil || !restart.IfActive):
			restart.merge(n.Action, n.reasons.lines)
			n.into, n.dropped = restart, true
			for _, first := range n.after {
				restart.runAfter(first)
			}
		}
	}
}

// ordered gives the actions in the order they run: by phase, then as the rules
// and the units' own ordering ask, then by type.
func (s *actionSet) ordered(old, next *hostState) []model.Action {
	if s.reboots() {
		s.add(model.Action{Type: policy.Drain}, "the host reboots")
	}
	if s.find(policy.Drain, "") != nil {
		s.add(model.Action{Type: policy.Uncordon}, "the node was drained")
	}
	pending := slices.DeleteFunc(slices.Clone(s.nodes), func(n *actionNode) bool { return n.dropped })
	orderUnits(pending, old, next)
	slices.SortStableFunc(pending, func(a, b *actionNode) int {
		return cmp.Or(phaseRank(a.Phase)-phaseRank(b.Phase), actionRank(a.Action)-actionRank(b.Action))
	})
	actions := make([]model.Action, 0, len(pending))
	done := map[*actionNode]bool{}
	for len(pending) > 0 {
		phase := pending[0].Phase
		waits := func(n *actionNode) bool {
			return n.Type == policy.Reboot || slices.ContainsFunc(n.after, func(first *actionNode) bool {
				first = cmp.Or(first.into, first)
				return first != n && first.Phase == phase && !first.dropped && !done[first]
			})
		}
		// Where two rules disagree, nothing is ready, and the order of types decides.
		i := max(0, slices.IndexFunc(pending, func(n *actionNode) bool { return n.Phase == phase && !waits(n) }))
		n := pending[i]
		done[n], pending = true, slices.Delete(pending, i, i+1)
		a := n.Action
		a.Reasons = n.reasons.lines
		if a.Type == policy.Drain || a.Type == policy.Reboot && a.OnFailure == policy.FailReboot {
			a.OnFailure = ""
		}
		actions = append(actions, a)
	}
	return actions
}

// orderUnits starts units in the order of their After and Before, and stops them
// in the opposite one.
func orderUnits(nodes []*actionNode, old, next *hostState) {
	byUnit := map[string][]*actionNode{}
	for _, n := range nodes {
		if n.Unit != "" {
			byUnit[n.Unit] = append(byUnit[n.Unit], n)
		}
	}
	if len(byUnit) < 2 {
		return
	}
	order := func(first, second string, stopping bool) {
		for _, a := range byUnit[first] {
			for _, b := range byUnit[second] {
				switch {
				case first == second || stopping != (a.Type == policy.Stop) || stopping != (b.Type == policy.Stop):
				case stopping:
					a.runAfter(b)
				default:
					b.runAfter(a)
				}
			}
		}
	}
	for _, n := range nodes {
		if n.Unit == "" || unit.IsForUser(n.Unit) {
			continue
		}
		h, stopping := next, n.Type == policy.Stop
		if stopping {
			h = old
		}
		for _, first := range h.related(n.Unit, "After") {
			order(first, n.Unit, stopping)
		}
		for _, second := range h.related(n.Unit, "Before") {
			order(n.Unit, second, stopping)
		}
		if isRuntime(n.Unit) {
			order(n.Unit, kubeletUnit, stopping)
		}
	}
}

func phaseRank(phase model.Phase) int {
	return slices.Index([]model.Phase{model.PhaseDrain, model.PhaseWrite, model.PhaseActivate, model.PhaseFinish}, phase)
}

var typeOrder = []policy.ActionType{
	policy.Drain, policy.Stop, policy.DaemonReload, policy.Run, policy.Reload, policy.Restart, policy.Start, policy.Reboot, policy.Uncordon,
}

// actionRank orders the actions of one phase where nothing else does. Types take
// the even ranks, which leaves a place just before and after each.
func actionRank(a model.Action) int {
	rank := 2 * slices.Index(typeOrder, a.Type)
	switch {
	case a.Unit == agentUnit:
		return 2 * len(typeOrder)
	case a.Type == policy.Run && path.Base(a.Command[0]) == "modprobe":
		// A module brings its own sysctl keys and devices. It is unloaded last.
		if slices.Contains(a.Command, "-r") {
			return 2*slices.Index(typeOrder, policy.Start) + 1
		}
		return rank - 1
	case a.Type == policy.Run && a.Command[0] == "systemd-sysusers":
		// A line of tmpfiles.d may name the new account.
		return rank - 1
	case mounts.HasPoint(a.Unit):
		// A file system is there before any command or service, and goes after the last service.
		if a.Type == policy.Stop {
			return rank + 1
		}
		return 2*slices.Index(typeOrder, policy.DaemonReload) + 1
	case unit.Type(a.Unit) == "socket", a.Type == policy.Stop && unit.Type(a.Unit) != "service":
		// A socket must be there before its service, and a trigger gone before its service stops.
		return rank - 1
	}
	return rank
}
