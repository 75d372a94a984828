package actions

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/plan/internal/diff"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/policy"
)

// Explanation says what picks the action for a change.
type Explanation struct {
	// Rule names the rule, and Policy the policy that holds it. Both are empty if
	// no rule matches.
	Rule   string `json:"rule,omitempty"`
	Policy string `json:"policy,omitempty"`
	// Steps are the rule's actions, much as a policy spells them. A change of the
	// OS has the step "reboot" and no rule.
	Steps []string `json:"steps,omitempty"`
	// Units name the path, so that it takes their actions too.
	Units []string `json:"units,omitempty"`
	// Evidence has each unit that is believed to read the path, and why.
	Evidence []Evidence `json:"evidence,omitempty"`
	// Uncovered is the policy's action, if neither a rule nor evidence covers the change.
	Uncovered policy.Uncovered `json:"uncovered,omitempty"`
	// Links has the rule of each declared link to the path, which it follows too.
	Links map[string]Explanation `json:"links,omitempty"`
	// SSHKeys is for a change to a user's keys, if the config declares any.
	SSHKeys *Explanation `json:"sshKeys,omitempty"`
}

// String says it in one line.
func (e Explanation) String() string {
	var parts []string
	if e.Rule != "" {
		parts = append(parts, fmt.Sprintf("%s (rule %s of %s)", strings.Join(e.Steps, "; "), e.Rule, e.Policy))
	} else if len(e.Steps) > 0 {
		parts = append(parts, "reboot ("+onlyAtBoot+")")
	}
	for _, link := range slices.Sorted(maps.Keys(e.Links)) {
		parts = append(parts, "as "+link+" links to it: "+e.Links[link].String())
	}
	if len(e.Units) > 0 {
		parts = append(parts, "the action of each unit that names it: "+strings.Join(e.Units, ", "))
	}
	for _, ev := range e.Evidence {
		if ev.EachUse {
			parts = append(parts, "none, since "+ev.WhyNoAction()+" (for a file "+ev.How+")")
		} else if !slices.Contains(e.Units, ev.Unit) {
			parts = append(parts, "the action of "+ev.Unit+" (for a file "+ev.How+")")
		}
	}
	if e.Uncovered != "" || len(parts) == 0 {
		parts = append(parts, string(cmp.Or(e.Uncovered, policy.UncoveredReboot))+" (no rule covers it)")
	}
	text := strings.Join(parts, ", and ")
	if e.SSHKeys != nil {
		text += "; for its SSH keys: " + e.SSHKeys.String()
	}
	return text
}

// Explain tells what would pick the actions for a change. It goes by the same
// coverage as a plan does, so that the two cannot disagree.
func Explain(in model.Input, delta *diff.Delta, c policy.Change) (Explanation, error) {
	if changesOS(c) {
		return Explanation{Steps: []string{string(policy.Reboot)}}, nil
	}
	p := newPlanner(in, delta)
	cov := p.coverageOf(c)
	e := explainRule(cov.own.rule)
	e.Evidence, e.Links = cov.evidence, map[string]Explanation{}
	for _, ev := range cov.evidence {
		if ev.Source == fromUnit && !ev.EachUse {
			e.Units = append(e.Units, ev.Unit)
		}
	}
	if !cov.covered() {
		e.Uncovered = p.onUncovered()
	}
	for _, link := range cov.links {
		e.Links[link.change.Name] = explainRule(link.rule)
	}
	if u := model.FindUser(in.To, c.Name); c.Kind == policy.KindUser && u != nil && len(u.SSHKeys) > 0 {
		c.Kind = policy.KindSSHKeys
		e.SSHKeys = new(explainRule(ruleFor(p.policy, c)))
	}
	return e, delta.Host.Err()
}

func explainRule(rule policy.Rule) Explanation {
	if rule.Steps == nil {
		return Explanation{}
	}
	e := Explanation{Rule: rule.Name, Policy: rule.Source}
	for _, step := range rule.Steps {
		e.Steps = append(e.Steps, step.String())
	}
	return e
}
