package plan

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/kargs"
	"github.com/mcagent/mcagent/pkg/policy"
)

const (
	agentUnit      = "mcagent.service"
	agentDir       = "/etc/mcagent"
	agentConfigDir = agentDir + "/config.d"
)

// planner finds the actions for one direction of an update.
type planner struct {
	policy    *policy.Policy
	facts     *Facts
	live      *liveUnits
	old, next *side
	// undoes is the planner of the way there, if this is the way back.
	undoes *planner

	actions    actionSet
	validators []Validator
	// rehearsals are validators of commands that a reboot would replace.
	rehearsals []Validator
	checks     []policy.Check
	// atBoot holds the changed units that a reboot is to bring up.
	atBoot []string
	// unruled holds the changes that reboot only for want of a rule.
	unruled []policy.Change
	// tied maps a unit to the running ones that stop with it.
	tied                  map[string][]string
	sysctls               map[string]string
	warnings, assumptions lineSet
}

// lineSet is an ordered set of messages.
type lineSet struct {
	lines []string
	seen  map[string]bool
}

func (s *lineSet) add(line string) {
	if s.seen == nil {
		s.seen = map[string]bool{}
	}
	if !s.seen[line] {
		s.seen[line] = true
		s.lines = append(s.lines, line)
	}
}

// cause is one change under one rule. The actions that it asks for keep their order.
type cause struct {
	*planner
	change policy.Change
	rule   policy.Rule
	// subject names the change in reasons.
	subject string
	// named is set when change is a unit that stands in for a file that it names.
	named bool
	last  *actionNode
}

func (p *planner) cover(changes []policy.Change) {
	for _, c := range changes {
		if c.Inert() {
			continue
		}
		switch c.Kind {
		case policy.KindKernelArguments, policy.KindOSImage, policy.KindExtensions, policy.KindKernelType, policy.KindFIPS:
			if !p.booted(c.Kind) {
				p.actions.add(Action{Type: policy.Reboot}, subjectOf(c)+": only a boot brings it about")
			}
		default:
			p.coverOne(c)
		}
	}
}

// booted reports whether the running system is already as a change of the OS wants it.
func (p *planner) booted(kind policy.Kind) bool {
	if p.undoes != nil {
		return p.undoes.booted(kind)
	}
	boot, from, to := p.facts.Boot, p.old.config.OS, p.next.config.OS
	switch kind {
	case policy.KindKernelArguments:
		return boot.Cmdline != nil && kargs.Satisfied(boot.Cmdline, boot.OwnArguments, from, to)
	case policy.KindOSImage:
		return to.Image != "" && slices.Contains(boot.Images, cmp.Or(to.PinnedImage, to.Image))
	}
	return false
}

func (p *planner) warnOfUpdaters() {
	if p.next.config.OS.Image == "" {
		return
	}
	for _, updater := range p.facts.Boot.Updaters {
		p.warnings.add(updater + " also updates this host's image, and would move it off the declared one: turn it off")
	}
}

func (p *planner) coverOne(c policy.Change) {
	rule, subject := p.ruleFor(c), subjectOf(c)
	covered := rule.Steps != nil
	(&cause{planner: p, change: c, rule: rule, subject: subject}).follow()
	if c.Kind == policy.KindFile || c.Kind == policy.KindLink {
		for _, link := range p.next.linksTo(c.Name) {
			alias := policy.Change{Kind: policy.KindFile, Name: link, Op: policy.Modify, Paths: c.Paths}
			if r := p.ruleFor(alias); r.Steps != nil {
				covered = true
				(&cause{planner: p, change: alias, rule: r, subject: subject + ", to which " + link + " links"}).follow()
			}
		}
	}
	if p.follows(c, rule) {
		covered = p.followUnits(c, rule) || covered
	}
	if !covered {
		p.unruled = append(p.unruled, c)
		p.actions.add(Action{Type: policy.Reboot}, subject+": no rule covers it")
	}
}

// ruleFor matches a change by its declared name, and else by its real path.
func (p *planner) ruleFor(c policy.Change) policy.Rule {
	rule := p.policy.Match(c)
	if rule.Steps == nil && c.Kind != policy.KindUnit && len(c.Paths) == 1 && c.Paths[0] != c.Name {
		moved := c
		moved.Name = c.Paths[0]
		if r := p.policy.Match(moved); r.Steps != nil {
			return r
		}
	}
	if rule.Steps != nil {
		return rule
	}
	// The agent knows what its own files need, under any policy.
	switch {
	case c.Kind == policy.KindUnit && c.Name == agentUnit:
		rule.Steps = []policy.Step{{Type: policy.Derive, Format: "service"}}
	case within(c.Name, agentConfigDir):
		rule.Steps = []policy.Step{{Type: policy.None}}
	case within(c.Name, agentDir):
		rule.Steps = []policy.Step{{Type: policy.Restart, Units: []string{agentUnit}, Try: true}}
	default:
		return rule
	}
	rule.Name, rule.Source, rule.FollowUnits = "agent", "mcagent", false
	return rule
}

func subjectOf(c policy.Change) string {
	verb := "changed"
	switch {
	case c.Effect == policy.Repair:
		verb = "repaired"
	case c.Op == policy.Add:
		verb = "added"
	case c.Op == policy.Remove:
		verb = "removed"
	}
	if c.Name == "" || c.Name == string(c.Kind) {
		return string(c.Kind) + " " + verb
	}
	return string(c.Kind) + " " + c.Name + " " + verb
}

// follow does what the rule says.
func (c *cause) follow() {
	for _, step := range c.rule.Steps {
		if len(step.IfRunning) == 0 || slices.ContainsFunc(step.IfRunning, c.readerRuns) {
			c.step(step)
		}
	}
	if c.undoes == nil {
		c.addValidators()
		for _, check := range c.rule.Checks {
			c.checks = withCheck(c.checks, check)
		}
	}
}

func (c *cause) step(s policy.Step) {
	switch s.Type {
	case policy.None:
	case policy.NextBoot:
		c.warnings.add(c.reason("") + ": it takes effect at the next boot")
	case policy.Derive:
		c.derive(s.Format)
	case policy.Run:
		if s.Try && !c.installed(s.Command[0]) {
			return
		}
		for _, command := range c.commands(s.Command) {
			c.ask(Action{Type: policy.Run, Command: command, Lasting: s.Lasting, Timeout: s.Timeout}, "")
		}
	case policy.Stop, policy.Start, policy.Reload, policy.Restart:
		for _, name := range s.Units {
			if !s.Try || c.readerRuns(name) {
				c.ask(Action{Type: s.Type, Unit: c.next.ownName(name), IfActive: s.Try, Timeout: s.Timeout}, "")
			}
		}
	default:
		c.ask(Action{Type: s.Type, Timeout: s.Timeout}, "")
	}
}

func (c *cause) derive(format string) {
	switch format {
	case "unit", "service":
		c.deriveUnit(format == "service")
	case "quadlet":
		c.deriveQuadlet()
	case "sysctl":
		c.deriveSysctl()
	case "modules":
		c.deriveModules()
	case "modprobe":
		c.deriveModprobe()
	case "tmpfiles":
		c.deriveTmpfiles()
	case "udev":
		c.deriveUdev()
	case "audit":
		c.deriveAudit()
	case "systemd":
		c.deriveSystemd()
	case "hostname":
		c.deriveHostname()
	case "kubelet":
		c.deriveKubelet()
	case "networkd":
		c.deriveNetworkd()
	case "keyfile":
		c.deriveKeyfile()
	case "registries":
		c.deriveRegistries()
	default:
		c.reboot("this release cannot derive " + format)
	}
}

const pathPlaceholder = "{}"

func hasPlaceholder(command []string) bool {
	return slices.ContainsFunc(command, func(arg string) bool { return strings.Contains(arg, pathPlaceholder) })
}

// commands fills in the placeholder, once for each path that is there afterwards.
func (c *cause) commands(command []string) [][]string {
	if !hasPlaceholder(command) {
		return [][]string{command}
	}
	var all [][]string
	for _, file := range c.change.Paths {
		if c.next.Exists(file) {
			filled := slices.Clone(command)
			for i := range filled {
				filled[i] = strings.ReplaceAll(filled[i], pathPlaceholder, file)
			}
			all = append(all, filled)
		}
	}
	return all
}

func (c *cause) reason(why string) string {
	if why != "" {
		why = ": " + why
	}
	return fmt.Sprintf("%s%s (rule %s of %s)", c.subject, why, c.rule.Name, c.rule.Source)
}

// ask adds an action, after the last one that this cause asked for.
func (c *cause) ask(a Action, why string) {
	a.OnFailure = cmp.Or(a.OnFailure, c.rule.OnFailure)
	node := c.actions.add(a, c.reason(why))
	node.follows(c.last)
	c.last = node
}

func (c *cause) reboot(why string) { c.ask(Action{Type: policy.Reboot}, why) }

func (c *cause) run(command ...string) { c.ask(Action{Type: policy.Run, Command: command}, "") }

var programDirs = [...]string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}

// installed reports whether the host will have a program.
func (p *planner) installed(program string) bool {
	if p.facts.Imagined {
		p.assumptions.add(path.Base(program) + " is installed")
		return true
	}
	if path.IsAbs(program) {
		return p.next.Stat(program).Type == File
	}
	return slices.ContainsFunc(programDirs[:], func(dir string) bool { return p.next.Stat(dir+"/"+program).Type == File })
}
