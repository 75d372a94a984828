package actions

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/mcagent/mcagent/pkg/plan/internal/diff"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/policy"
)

// Explanation says what picks the action for a change to one path.
type Explanation struct {
	// Rule names the rule, and Policy the policy that holds it. Both are empty if
	// no rule matches.
	Rule   string `json:"rule,omitempty"`
	Policy string `json:"policy,omitempty"`
	// Steps are the rule's actions, much as a policy spells them.
	Steps []string `json:"steps,omitempty"`
	// Units name the path, so that it takes their actions too.
	Units []string `json:"units,omitempty"`
}

// String says it in one line.
func (e Explanation) String() string {
	var parts []string
	if e.Rule != "" {
		parts = append(parts, fmt.Sprintf("%s (rule %s of %s)", strings.Join(e.Steps, "; "), e.Rule, e.Policy))
	}
	if len(e.Units) > 0 {
		parts = append(parts, "the action of each unit that names it: "+strings.Join(e.Units, ", "))
	}
	return cmp.Or(strings.Join(parts, ", and "), "reboot (no rule covers it)")
}

// Explain tells what would pick the actions for a change, on the host that delta leaves.
func Explain(in model.Input, delta *diff.Delta, c policy.Change) (Explanation, error) {
	p := newPlanner(in, delta)
	cov := p.coverageOf(c)
	e := Explanation{Rule: cov.own.rule.Name, Policy: cov.own.rule.Source, Units: cov.units}
	for _, step := range cov.own.rule.Steps {
		e.Steps = append(e.Steps, step.String())
	}
	return e, p.Err()
}
