package plan

import (
	"iter"
	"slices"

	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/policy"
)

var (
	// needKeys name the units that systemd starts for a unit, and stops it with.
	needKeys = []string{"Requires", "BindsTo"}
	// tieKeys name all that it stops a unit with.
	tieKeys = []string{"Requires", "BindsTo", "Requisite", "PartOf", "StopPropagatedFrom"}
)

// outward yields a unit, and then each that next leads to from it, the nearest first.
func outward(start string, next func(string) []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if !yield(start) {
			return
		}
		seen := map[string]bool{start: true}
		for queue := []string{start}; len(queue) > 0; queue = queue[1:] {
			for _, name := range next(queue[0]) {
				if seen[name] {
					continue
				}
				if !yield(name) {
					return
				}
				seen[name], queue = true, append(queue, name)
			}
		}
	}
}

// reaches reports whether some keys lead from one unit to another, directly or through others.
func (s *side) reaches(from, to string, keys []string) bool {
	for name := range outward(from, func(name string) []string { return s.related(name, keys...) }) {
		if name == to {
			return true
		}
	}
	return false
}

// dependents lists the units that run before the update, and that systemd stops with a unit.
func (p *planner) dependents(name string) []string {
	p = p.origin()
	if p.tied == nil {
		p.tied = map[string][]string{}
		names := p.live.active()
		if !p.isLive() {
			names = p.old.installed()
		}
		for _, other := range names {
			if unit.IsTemplate(other) || p.old.ownName(other) != other || !p.wasRunning(other) {
				continue
			}
			for _, first := range p.old.related(other, tieKeys...) {
				p.tied[first] = append(p.tied[first], other)
			}
		}
	}
	all := slices.Collect(outward(name, func(name string) []string { return p.tied[name] }))
	// To start one of those would start all that someone has stopped by hand.
	return slices.DeleteFunc(all[1:], func(other string) bool { return slices.Contains(gatherings, other) })
}

// retire stops a unit that is to run no more, and leaves the units that go down
// with it as a boot would.
func (c *cause) retire(name string, edited bool) {
	others := slices.DeleteFunc(c.dependents(name), func(other string) bool { return c.shift(other).off })
	needs := func(other string) bool { return c.next.reaches(other, name, needKeys) }
	keeper := slices.IndexFunc(others, func(other string) bool { return c.comesUpAtBoot(other) && needs(other) })
	if keeper >= 0 && c.exists(c.next, name) {
		c.warnings.add(name + " stays running, since " + others[keeper] + " requires it")
		if edited {
			c.restart(name, true)
		}
		return
	}
	c.control(Action{Type: policy.Stop, Unit: name, Phase: PhaseWrite}, "it is to run no more")
	for _, other := range others {
		if needs(other) || !c.comesUpAtBoot(other) && c.next.reaches(other, name, tieKeys) {
			c.warnings.add(other + " stops with " + name)
		} else {
			c.revive(other, name)
		}
	}
}

// revive starts a unit that systemd has stopped with another.
func (c *cause) revive(name, with string) {
	if why := c.next.bootOnly(name); why != "" && !c.vouchedFor(name) {
		c.reboot(name + " stops with " + with + ", and " + why)
		return
	}
	c.control(Action{Type: policy.Start, Unit: name}, "it stops with "+with)
}

// reviveAll starts the units that have stopped with one that runs again.
func (c *cause) reviveAll(with string) {
	for _, other := range c.dependents(with) {
		if c.undoes != nil || !c.shift(other).off {
			c.revive(other, with)
		}
	}
}

// carriesPods reports whether pods must leave before a unit stops or restarts.
func (c *cause) carriesPods(a Action) bool {
	if a.Type != policy.Stop {
		return isRuntime(a.Unit)
	}
	return slices.ContainsFunc(append(c.dependents(a.Unit), a.Unit), func(name string) bool {
		return isRuntime(name) || name == kubeletUnit
	})
}
