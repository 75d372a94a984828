package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/policy"
)

// deriveUnit acts on each unit that a change bears on. Anytime says that the
// rule vouches for the unit: it need not wait for a boot.
func (c *cause) deriveUnit(anytime bool) {
	if c.named {
		c.actOnUnit(c.change.Name, anytime)
		return
	}
	var names []string
	if c.change.Kind == policy.KindUnit {
		names = append(names, c.change.Name)
	}
	for _, file := range append([]string{c.change.Name}, c.change.Paths...) {
		if name, role := unit.OfPath(file); role != unit.NoRole {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		c.reboot("it belongs to no one unit")
		return
	}
	c.actOnUnits(names, anytime)
}

func (c *cause) actOnUnits(names []string, anytime bool) {
	c.ask(Action{Type: policy.DaemonReload}, "")
	reload := c.last
	var all []string
	for _, name := range names {
		for _, own := range []string{c.old.ownName(name), c.next.ownName(name)} {
			all = slices.Concat(all, []string{own}, c.instances(own), c.members(own))
		}
	}
	slices.Sort(all)
	for _, name := range slices.Compact(all) {
		c.last = reload
		c.actOnUnit(name, anytime || c.vouchedFor(name))
	}
}

// vouchedFor reports whether the policy knows a unit as an ordinary service.
func (p *planner) vouchedFor(name string) bool {
	rule := p.ruleFor(policy.Change{Kind: policy.KindUnit, Name: name, Op: policy.Modify})
	return slices.ContainsFunc(rule.Steps, func(s policy.Step) bool { return s.Format == "service" })
}

// members lists the units that take the drop-ins of a group, such as web-.service.
func (p *planner) members(group string) []string {
	if !unit.IsGroup(group) {
		return nil
	}
	names := slices.Concat(p.live.active(), p.next.installed())
	return slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(unit.DropInNames(name), group) })
}

// instances lists those of a template that run or are declared. A socket's
// instances each serve one connection, and are left to finish.
func (p *planner) instances(template string) []string {
	if !unit.IsTemplate(template) || p.old.load(unit.Prefix(template)+".socket").Bool("Socket", "Accept", false) {
		return nil
	}
	names := slices.Concat(p.live.active(), p.old.declaredUnits(), p.next.declaredUnits())
	return slices.DeleteFunc(names, func(name string) bool { return unit.Template(name) != template })
}

func (s *side) declaredUnits() []string {
	var names []string
	for _, u := range s.config.Units {
		names = append(names, u.Name)
	}
	for _, e := range s.config.Entries {
		if name, role := unit.OfPath(e.Path); role != unit.NoRole {
			names = append(names, name)
		}
	}
	return names
}

// unitShift is how one unit differs between the two sides.
type unitShift struct {
	// edited says that a running unit would have to start anew.
	edited bool
	on     bool
	off    bool
}

func (c *cause) shift(name string) unitShift {
	was, is := c.exists(c.old, name), c.exists(c.next, name)
	old, next := c.old.load(name), c.next.load(name)
	before, after := was && c.wanted(c.old, name), is && c.wanted(c.next, name)
	return unitShift{
		edited: was && is && (c.named || (old.Path == "") != (next.Path == "") || c.unknownFiles(name) ||
			!slices.Equal(behaviour(old), behaviour(next))),
		on:  after && !before,
		off: was && !is || before && !after,
	}
}

func (c *cause) actOnUnit(name string, anytime bool) {
	s := c.shift(name)
	appears := c.exists(c.next, name) && !c.exists(c.old, name)
	if !anytime {
		if on := c.next.declares(name); on != nil && *on && !c.named && c.unknownUnit(name) && !c.next.load(name).Masked &&
			(c.old.declares(name) == nil || !*c.old.declares(name)) {
			c.rebootForUnknown(name)
			return
		}
		rewired := !slices.Equal(c.old.wanters(name), c.next.wanters(name))
		if !s.edited && !s.on && !s.off && !appears && !rewired {
			return
		}
		if why := cmp.Or(c.next.bootOnly(name), c.old.bootOnly(name)); why != "" {
			c.atBoot = append(c.atBoot, name)
			c.reboot(name + " " + why)
			return
		}
		if c.unknownFiles(name) || c.facts.Imagined && c.unknownUnit(name) && unit.Type(name) != "slice" {
			c.rebootForUnknown(name)
			return
		}
	}
	if c.facts.Imagined && appears && !c.old.load(name).Masked {
		c.assumptions.add("the host has no " + name + " of its own")
	}
	// A reload applies a slice's limits, and stopping one would end all that is in it.
	if unit.IsTemplate(name) || unit.Type(name) == "slice" {
		return
	}
	if c.undoes != nil {
		c.putBack(name, s)
	} else {
		c.bringAbout(name, s)
	}
}

func (c *cause) rebootForUnknown(name string) {
	if c.facts.Imagined {
		c.assumptions.add(name + " matters at boot")
	}
	c.unruled = append(c.unruled, policy.Change{Kind: policy.KindUnit, Name: name})
	c.atBoot = append(c.atBoot, name)
	c.reboot("the contents of " + name + " are unknown")
}

func (c *cause) bringAbout(name string, s unitShift) {
	running := c.wasRunning(name)
	if c.facts.Imagined && running && (s.off || s.edited) {
		c.assumptions.add(name + " is running")
	}
	switch {
	case s.off && running:
		c.retire(name, s.edited)
	case s.off:
	case s.edited && running:
		c.restart(name, !s.on && !c.runsOnceAtBoot(name))
	case s.on && (!running || !c.isLive()):
		c.withSocketFree(name, Action{Type: policy.Start, Unit: name}, "it is newly enabled")
	case s.edited && c.runsOnceAtBoot(name):
		c.control(Action{Type: policy.Start, Unit: name}, "it ran once at boot")
	}
}

// putBack leaves a unit as it was found, whatever its enablement.
func (c *cause) putBack(name string, s unitShift) {
	did := func(kind policy.ActionType) bool { return c.undoes.actions.find(kind, name) != nil }
	running := c.wasRunning(name)
	switch {
	case running && did(policy.Stop):
		c.control(Action{Type: policy.Start, Unit: name}, "it was running")
		c.reviveAll(name)
	case running && s.edited:
		c.restart(name, !c.runsOnceAtBoot(name))
	case running && (c.isLive() || !s.off):
	case s.edited && c.runsOnceAtBoot(name):
		c.control(Action{Type: policy.Restart, Unit: name}, "it ran once at boot")
	case did(policy.Start):
		c.control(Action{Type: policy.Stop, Unit: name, Phase: PhaseWrite}, "it was not running")
	}
}

func (c *cause) restart(name string, ifActive bool) {
	if unit.Type(name) == "target" {
		// A restart would spread to all that needs the target. A start adds what is new.
		c.control(Action{Type: policy.Start, Unit: name}, "")
		return
	}
	c.withSocketFree(name, Action{Type: policy.Restart, Unit: name, IfActive: ifActive}, "")
}

// withSocketFree stops a socket's service around an action, since systemd does
// not start a socket whose service runs.
func (c *cause) withSocketFree(name string, a Action, why string) {
	u := c.next.load(name)
	service := ""
	if unit.Type(name) == "socket" && !u.Bool("Socket", "Accept", false) {
		service = c.next.ownName(cmp.Or(u.Value("Socket", "Service"), strings.TrimSuffix(name, "socket")+"service"))
	}
	if service == "" || !c.wasRunning(service) || !c.exists(c.next, service) {
		c.control(a, why)
		return
	}
	reload := c.last
	c.last = nil
	c.control(Action{Type: policy.Stop, Unit: service}, "it holds the socket")
	c.last = reload
	c.control(a, why)
	if !c.shift(service).off {
		c.control(Action{Type: policy.Start, Unit: service}, "it takes the new socket")
		c.reviveAll(service)
	}
}

// control asks for an action on a unit, with what must go with it.
func (c *cause) control(a Action, why string) {
	old, next := c.old.load(a.Unit), c.next.load(a.Unit)
	ends := a.Type != policy.Start
	switch {
	case ends && old.Bool("Unit", "RefuseManualStop", a.Unit == "auditd.service" && old.Path == ""):
		c.reboot(a.Unit + " refuses to be stopped")
		return
	case a.Type != policy.Stop && next.Bool("Unit", "RefuseManualStart", false):
		c.reboot(a.Unit + " refuses to be started")
		return
	case a.Type == policy.Restart && a.Unit == kubeletUnit && movesPods(flagsOf(old), flagsOf(next)):
		c.reboot("running pods do not take up its new flags")
		return
	case ends && c.wasRunning(a.Unit) && c.carriesPods(a):
		c.actions.add(Action{Type: policy.Drain}, c.reason("pods depend on "+a.Unit))
	}
	if why != "" && a.Unit != c.change.Name {
		why = strings.Replace(why, "it", a.Unit, 1)
	}
	c.ask(a, why)
}

// behaviour gives the settings that matter to a running unit, in one order.
func behaviour(u *unit.Unit) unit.Settings {
	settings := slices.DeleteFunc(slices.Clone(u.Settings), func(s unit.Setting) bool {
		return s.Section == "Install" || strings.HasPrefix(s.Section, "X-") || strings.HasPrefix(s.Key, "X-") ||
			s.Section == "Unit" && (s.Key == "Description" || s.Key == "Documentation")
	})
	slices.SortStableFunc(settings, func(a, b unit.Setting) int {
		return cmp.Or(strings.Compare(a.Section, b.Section), strings.Compare(a.Key, b.Key))
	})
	return settings
}

// unknownUnit reports whether neither side has a file for a unit.
func (p *planner) unknownUnit(name string) bool {
	return !p.old.load(name).Exists() && !p.next.load(name).Exists()
}

// unknownFiles reports whether a file of a unit was not fetched.
func (p *planner) unknownFiles(name string) bool {
	next := p.origin().next
	return len(next.config.Unknown) > 0 &&
		(next.unfetched(unit.ConfigDir+"/"+name) || slices.ContainsFunc(next.load(name).DropIns, next.unfetched))
}

// exists reports whether a side can run a unit. An imagined host has those that
// no config gives a file, and those that the policy knows.
func (p *planner) exists(s *side, name string) bool {
	u := s.load(name)
	if u.Name != name && p.old.ownName(name) != p.next.ownName(name) {
		return false
	}
	return u.Exists() || !u.Masked && p.facts.Imagined && (p.unknownUnit(name) || p.vouchedFor(name) && p.readerOf(name))
}

// readerOf tells the services that a host ships from those that a user's rule names.
func (p *planner) readerOf(name string) bool {
	rule := p.ruleFor(policy.Change{Kind: policy.KindUnit, Name: name, Op: policy.Modify})
	return rule.Source == cmp.Or(p.policy.Base, "default")
}

// wanted reports whether a side has a unit started without anyone asking.
func (p *planner) wanted(s *side, name string) bool {
	if slices.ContainsFunc(s.wanters(name), func(by string) bool { return !occasional(by) }) {
		return true
	}
	if !p.facts.Imagined || !p.exists(p.old, name) && !p.old.load(name).Masked || !p.exists(p.next, name) && !p.next.load(name).Masked {
		return false
	}
	// The links of a unit that the imagined host ships cannot be seen.
	if on := s.declares(name); on != nil {
		return *on && !s.load(name).Exists()
	}
	other := cmp.Or(p.old.declares(name), p.next.declares(name))
	return (!p.old.load(name).Exists() || !p.next.load(name).Exists()) && (other == nil || !*other || !p.unknownUnit(name))
}

// runsOnceAtBoot reports whether a unit does a job at each boot and is then gone.
func (p *planner) runsOnceAtBoot(name string) bool {
	u := p.next.load(name)
	return u.Value("Service", "Type") == "oneshot" && !u.Bool("Service", "RemainAfterExit", false) && p.comesUpAtBoot(name)
}

// comesUpAtBoot reports whether the next boot is sure to start a unit.
func (p *planner) comesUpAtBoot(name string) bool {
	if !p.exists(p.next, name) || unit.IsTemplate(name) {
		return false
	}
	return slices.ContainsFunc(p.next.wanters(name), func(by string) bool {
		return slices.Contains(bootTargets, by) || unit.Type(by) == "target" && p.isLive() && p.wasRunning(by)
	})
}
