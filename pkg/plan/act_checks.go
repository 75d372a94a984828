package plan

import (
	"path"
	"reflect"
	"slices"

	"github.com/mcagent/mcagent/pkg/policy"
)

func (c *cause) addValidators() {
	if c.change.Kind == policy.KindDirectory || c.named {
		return
	}
	for _, command := range c.rule.Validators {
		paths := slices.Clone(c.change.Paths)
		if hasPlaceholder(command) {
			paths = slices.DeleteFunc(paths, func(file string) bool { return c.next.Stat(file).Type != File })
		}
		if len(paths) > 0 && c.canValidate(command) {
			c.validators = withValidator(c.validators, command, paths)
		}
	}
}

func (c *cause) canValidate(command []string) bool {
	if !c.installed(command[0]) {
		// A built-in rule names the tools of many systems; a user means this one.
		if slices.ContainsFunc(c.policy.Rules, func(r policy.Rule) bool {
			return slices.ContainsFunc(r.Validators, func(v []string) bool { return slices.Equal(v, command) })
		}) {
			c.warnings.add("the validator " + command[0] + " is not installed, so " + c.change.Name + " is not checked")
		}
		return false
	}
	// Debian's sshd refuses any config while its service's runtime directory is missing.
	if path.Base(command[0]) == "sshd" && c.isLive() && !c.old.Exists("/run/sshd") &&
		c.old.load("ssh.service").Value("Service", "RuntimeDirectory") == "sshd" {
		c.warnings.add("sshd cannot check its config while ssh.service is stopped")
		return false
	}
	return true
}

func withValidator(all []Validator, command, paths []string) []Validator {
	i := slices.IndexFunc(all, func(v Validator) bool { return slices.Equal(v.Command, command) })
	if i < 0 {
		return append(all, Validator{Command: command, Paths: slices.Clone(paths)})
	}
	all[i].Paths = append(all[i].Paths, paths...)
	return all
}

func (p *planner) allValidators() []Validator {
	all := p.validators
	if !p.actions.reboots() {
		all = append(all, p.rehearsals...)
	}
	for i := range all {
		slices.Sort(all[i].Paths)
		all[i].Paths = slices.Compact(all[i].Paths)
	}
	return all
}

func withCheck(all []policy.Check, check policy.Check) []policy.Check {
	if slices.ContainsFunc(all, func(c policy.Check) bool { return reflect.DeepEqual(c, check) }) {
		return all
	}
	return append(all, check)
}

// allChecks gives a check of each unit that the plan leaves running, and then
// the policy's own. A user's check of a unit takes the place of ours.
func (p *planner) allChecks() []policy.Check {
	own := p.checks
	for _, check := range p.policy.Checks {
		own = withCheck(own, check)
	}
	touched := slices.Clone(p.atBoot)
	for _, a := range p.actions.nodes {
		if a.Unit != "" && a.Type != policy.Stop && (!a.IfActive || p.actions.find(policy.Stop, a.Unit) == nil) {
			touched = append(touched, a.Unit)
		}
	}
	slices.Sort(touched)
	var checks []policy.Check
	for _, name := range slices.Compact(touched) {
		switch {
		case name == agentUnit:
		case p.actions.reboots() && !p.comesUpAtBoot(name):
		case !slices.ContainsFunc(own, func(c policy.Check) bool { return c.Unit == name }):
			checks = append(checks, policy.Check{Unit: name, Settle: p.policy.SettleTime()})
		}
	}
	for _, check := range own {
		if check.Unit != "" && check.Settle == 0 {
			check.Settle = p.policy.SettleTime()
		}
		checks = append(checks, check)
	}
	return checks
}
