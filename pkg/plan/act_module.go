package plan

import (
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/policy"
)

func moduleName(word string) string { return strings.ReplaceAll(word, "-", "_") }

// modulesIn lists the modules that files ask to load at boot.
func (s *side) modulesIn(files ...string) []string {
	var names []string
	for _, line := range s.directives(files...) {
		if name, _, _ := strings.Cut(line, " "); name[0] != '-' {
			names = append(names, name)
		}
	}
	return names
}

func (s *side) loadsAtBoot(module string) bool {
	files := append(s.inForce(configDirs("modules-load.d"), ".conf"), "/etc/modules")
	return slices.ContainsFunc(s.modulesIn(files...), func(m string) bool { return moduleName(m) == moduleName(module) })
}

// mayBeLoaded is true unless the running kernel shows that a module is not.
func (p *planner) mayBeLoaded(module string) bool {
	if p.facts.Imagined {
		p.assumptions.add("the modules that the config bears on are loaded")
	}
	host := p.origin().old
	return !p.isLive() || isGlob(module) || strings.ContainsAny(module, "/:") ||
		!host.Exists("/sys/module") || host.Exists("/sys/module/"+moduleName(module))
}

func (c *cause) deriveModules() {
	if c.unreadable() || c.hidesUnknown() {
		return
	}
	dirs := configDirs("modules-load.d")
	old := c.old.modulesIn(c.old.counterpart(dirs, c.change.Name))
	next := c.next.modulesIn(c.next.counterpart(dirs, c.change.Name))
	for _, module := range onlyIn(old, next) {
		if !c.next.loadsAtBoot(module) {
			c.dropModule(module)
		}
	}
	added := onlyIn(next, old)
	for _, module := range added {
		switch {
		case c.undoes != nil:
			// The way there unloads nothing.
		case c.next.public(c.change.Name) && c.installed("modprobe"):
			c.run("modprobe", "-b", module)
			c.rehearsals = withValidator(c.rehearsals, []string{"modprobe", "-n", "-b", module}, c.change.Paths)
		case c.facts.Imagined || c.next.load("systemd-modules-load.service").Exists():
			c.ask(Action{Type: policy.Restart, Unit: "systemd-modules-load.service"}, "")
		}
	}
	if c.undoes == nil && c.last != nil && len(added) > 0 {
		c.setMissingSysctls()
	}
}

func (c *cause) dropModule(module string) {
	switch {
	case c.undoes == nil:
		if c.mayBeLoaded(module) {
			c.reboot("a module that it loaded may be in use")
		}
	case c.isLive() && c.mayBeLoaded(module):
		// It was there before the update.
	case c.undoes.actions.find(policy.Run, "modprobe\x00-b\x00"+module) != nil:
		c.ask(Action{Type: policy.Run, Command: []string{"modprobe", "-r", module}, OnFailure: policy.FailReboot}, "")
	case c.undoes.actions.find(policy.Restart, "systemd-modules-load.service") != nil:
		c.reboot("a module that it loaded may be in use")
	}
}

// deriveModprobe reboots for a directive that comes too late for its module.
// All others are read when the module is next loaded.
func (c *cause) deriveModprobe() {
	if c.unreadable() {
		return
	}
	_, old, next := c.lineChanges(configDirs("modprobe.d"))
	added := onlyIn(next, old)
	for i, line := range slices.Concat(added, onlyIn(old, next)) {
		words := strings.Fields(line)
		if len(words) < 2 {
			continue
		}
		module := words[1]
		if words[0] == "alias" {
			module = words[len(words)-1]
		}
		lifted := i >= len(added) && (words[0] == "blacklist" || words[0] == "install")
		switch {
		case words[0] == "remove":
		case !lifted:
			if c.mayBeLoaded(module) {
				c.reboot("it bears on a module that may be loaded")
			}
		case c.undoes != nil || c.isLive() && c.mayBeLoaded(module):
		case !c.next.loadsAtBoot(module) || c.old.loadsAtBoot(module):
			c.reboot("it lifts a ban on a module that a boot may load")
		}
	}
}
