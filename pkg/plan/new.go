package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/policy"
)

// New plans the update of a host to in.To. A nil in.Policy means the default one.
func New(in Input) (*Plan, error) {
	delta, err := Diff(in)
	if err != nil {
		return nil, err
	}
	return planFor(in, delta)
}

func planFor(in Input, delta *Delta) (*Plan, error) {
	forward := newPlanner(in, delta)
	forward.cover(delta.Changes)
	if in.Force {
		forward.actions.add(Action{Type: policy.Reboot}, "the update is forced")
	}
	forward.actions.inherit(in.Facts.Owed)

	back := forward.reverse()
	back.cover(reversed(delta.Changes))
	back.actions.inherit(in.Facts.OwedUndo)
	if forward.actions.reboots() && !back.actions.reboots() {
		back.actions.add(Action{Type: policy.Reboot}, "the host will have booted with the new config")
	}

	p := &Plan{
		FormatVersion: FormatVersion,
		Policy:        cmp.Or(forward.policy.Name, forward.policy.Base),
		Changes:       append([]policy.Change{}, delta.Changes...),
		Actions:       forward.ordered(),
		Rollback:      Rollback{Actions: back.undoing()},
		Suggestion:    forward.suggestion(),
		Work:          delta.Work,
		Ledger:        delta.Ledger,
		Blobs:         delta.Blobs,
	}
	p.Disruption, p.Rollback.Disruption = disruptionOf(p.Actions), disruptionOf(p.Rollback.Actions)
	p.Validators = forward.allValidators()
	if len(p.Actions) > 0 || !p.Work.Empty() {
		p.Checks = forward.allChecks()
	}
	if p.Ledger.Sysctls = forward.sysctls; len(forward.sysctls) == 0 {
		p.Ledger.Sysctls = nil
	}
	if p.Work.OS != nil {
		if p.Backend = in.Facts.Boot.Backend; p.Backend == "" && forward.isLive() && forward.actions.reboots() {
			forward.warnings.add("this host has no boot backend, so it refuses a change of its kernel arguments, image or packages")
		}
	}
	forward.warnOfUpdaters()
	p.Warnings = slices.Concat(delta.Warnings, forward.warnings.lines)
	p.Assumptions = forward.assumptions.lines
	if err := cmp.Or(delta.readErr(), forward.live.err); err != nil {
		return nil, err
	}
	return p, nil
}

func newPlanner(in Input, delta *Delta) *planner {
	p := &planner{
		policy:  in.Policy,
		facts:   &in.Facts,
		live:    &liveUnits{source: in.Facts.Units},
		old:     newSide(delta.before, cmp.Or(in.From, &config.Resolved{})),
		next:    newSide(delta.after, in.To),
		sysctls: map[string]string{},
	}
	if p.policy == nil {
		p.policy = &policy.Policy{Name: "default"}
	}
	maps.Copy(p.sysctls, in.Facts.Ledger.Sysctls)
	return p
}

// reverse gives the planner of the way back.
func (p *planner) reverse() *planner {
	return &planner{policy: p.policy, facts: p.facts, live: p.live, old: p.next, next: p.old, undoes: p}
}

func reversed(changes []policy.Change) []policy.Change {
	changes = slices.Clone(changes)
	for i, c := range changes {
		switch c.Op {
		case policy.Add:
			changes[i].Op = policy.Remove
		case policy.Remove:
			changes[i].Op = policy.Add
		}
	}
	return changes
}

// undoing gives the actions of the way back. What went wrong may have killed a
// unit that was running, so that is no longer a reason to skip it.
func (p *planner) undoing() []Action {
	for _, a := range slices.Clone(p.actions.nodes) {
		switch {
		case a.Unit == agentUnit:
			// It restarts only after the commit, so it never ran on the new config.
			a.dropped = true
		case !p.isLive() || a.Type != policy.Restart && a.Type != policy.Reload || !p.wasRunning(a.Unit):
		case a.Type == policy.Restart:
			a.IfActive = false
		default:
			a.IfActive = true
			p.actions.add(Action{Type: policy.Start, Unit: a.Unit}, a.Unit+" was running, and a reload may have ended it")
		}
	}
	return p.ordered()
}

func disruptionOf(actions []Action) policy.Disruption {
	level := policy.DisruptionNone
	for _, a := range actions {
		switch a.Type {
		case policy.DaemonReload, policy.Run, policy.Reload:
			level = max(level, policy.DisruptionReload)
		case policy.Stop, policy.Restart, policy.Start:
			level = max(level, policy.DisruptionRestart)
		case policy.Drain:
			level = max(level, policy.DisruptionDrain)
		case policy.Reboot:
			level = policy.DisruptionReboot
		}
	}
	return level
}
