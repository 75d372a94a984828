package actions

import (
	"maps"
	"path"
	"reflect"
	"slices"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/policy"
)

// checkSet collects what must hold before an update writes, and after it has run.
type checkSet struct {
	validators []model.Validator
	// dryRuns are validators of commands that a reboot would replace.
	dryRuns []model.Validator
	// declared are the health checks that the policy asks for.
	declared []policy.Check
	// atBoot holds the changed units that a reboot is to bring up.
	atBoot []string
}

func (s *checkSet) add(checks []policy.Check) {
	for _, check := range checks {
		if !slices.ContainsFunc(s.declared, func(c policy.Check) bool { return reflect.DeepEqual(c, check) }) {
			s.declared = append(s.declared, check)
		}
	}
}

// DryRun is part of [derive.Planner].
func (r *ruleContext) DryRun(command ...string) {
	r.checks.dryRuns = withValidator(r.checks.dryRuns, model.Validator{Command: command, Paths: slices.Clone(r.change.Paths)})
}

func (r *ruleContext) addValidators() {
	if r.change.Kind == policy.KindDirectory || r.indirect || r.retires() {
		return
	}
	checksAlone := slices.ContainsFunc(r.rule.Validators, hasPlaceholder)
	for _, command := range r.rule.Validators {
		paths := slices.Clone(r.change.Paths)
		if hasPlaceholder(command) {
			paths = slices.DeleteFunc(paths, func(file string) bool { return r.units.next.Stat(file).Type != model.File })
		}
		if len(paths) > 0 && r.canValidate(command) {
			r.checks.validators = withValidator(r.checks.validators, model.Validator{
				Command: command, Paths: paths, Optional: checksAlone && !hasPlaceholder(command), Directory: r.directoryFor(command),
			})
		}
	}
}

func (r *ruleContext) canValidate(command []string) bool {
	if !r.Installed(command[0]) {
		// A built-in rule names the tools of many systems, so only a user's own is missed.
		if slices.ContainsFunc(r.policy.Rules, func(rule policy.Rule) bool {
			return slices.ContainsFunc(rule.Validators, func(v []string) bool { return slices.Equal(v, command) })
		}) {
			r.Warn("the validator " + command[0] + " is not installed, so " + r.change.Name + " is not checked")
		}
		return false
	}
	return true
}

// directoryFor gives the directory that a validator needs. Debian's sshd refuses any
// config without its service's runtime directory, which goes when the service stops.
func (r *ruleContext) directoryFor(command []string) string {
	if path.Base(command[0]) == "sshd" && r.units.old.load("ssh.service").Value("Service", "RuntimeDirectory") == "sshd" {
		return "/run/sshd"
	}
	return ""
}

func withValidator(all []model.Validator, v model.Validator) []model.Validator {
	i := slices.IndexFunc(all, func(other model.Validator) bool { return slices.Equal(other.Command, v.Command) })
	if i < 0 {
		return append(all, v)
	}
	all[i].Paths, all[i].Optional = append(all[i].Paths, v.Paths...), all[i].Optional && v.Optional
	return all
}

// Validators gives the commands that must accept the new files before any is written.
func (p *Planner) Validators() []model.Validator {
	all := p.checks.validators
	if !p.actions.Reboots() {
		all = append(all, p.checks.dryRuns...)
	}
	for i := range all {
		all[i].Paths = model.SortedSet(all[i].Paths)
	}
	return all
}

// Checks gives a check of each unit that the plan leaves running, by an action or
// as its consequence, and then the policy's own. A policy's
// check of a unit takes the place of ours.
func (p *Planner) Checks() []policy.Check {
	p.checks.add(p.policy.Checks)
	stopped := func(name string) bool { return p.units.stateOf(name) == config.Stopped }
	own := slices.DeleteFunc(slices.Clone(p.checks.declared), func(c policy.Check) bool { return stopped(c.Unit) })
	// required maps each unit to check to whether it must work even if it did not before.
	required := map[string]bool{}
	for _, name := range p.checks.atBoot {
		required[name] = !slices.Contains(p.units.failed(), name)
	}
	for _, a := range p.actions.Nodes {
		if a.Unit == "" || a.Type == policy.Stop || a.Dropped && a.IfActive && p.actions.Find(policy.Stop, a.Unit) != nil {
			continue
		}
		required[a.Unit] = required[a.Unit] || !a.Optional
		for _, c := range a.Also {
			if _, listed := required[c.Unit]; !listed && (c.Type == policy.Restart || c.Type == policy.Reload) {
				required[c.Unit] = false
			}
		}
	}
	var checks []policy.Check
	for _, name := range slices.Sorted(maps.Keys(required)) {
		switch {
		case name == agentUnit || name == p.units.own() || policy.MatchUnit(p.policy.IgnoreUnits, name) || stopped(name):
		case p.actions.Reboots() && !p.units.StartsAtBoot(name):
		case !slices.ContainsFunc(own, func(c policy.Check) bool { return c.Unit == name }):
			checks = append(checks, policy.Check{Unit: name, Settle: p.policy.SettleTime(), Optional: !required[name]})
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
