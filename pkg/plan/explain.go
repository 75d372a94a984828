package plan

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/unit"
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

// Explain tells what picks the action when a path, or the unit of that name,
// changes on a host that has in.To.
func Explain(in Input, name string) (Explanation, error) {
	delta, err := Diff(in)
	if err != nil {
		return Explanation{}, err
	}
	p := newPlanner(in, delta)
	c := policy.Change{Kind: policy.KindFile, Name: name, Op: policy.Modify, Paths: []string{name}}
	if owner, role := unit.OfPath(name); role != unit.NoRole {
		c.Kind, c.Name = policy.KindUnit, owner
	} else if unit.ValidName(name) {
		c.Kind, c.Paths = policy.KindUnit, nil
	} else if i := slices.IndexFunc(in.To.Entries, func(e config.Entry) bool { return e.Path == name }); i >= 0 {
		switch in.To.Entries[i].Type {
		case config.Directory:
			c.Kind = policy.KindDirectory
		case config.Symlink, config.Hardlink:
			c.Kind = policy.KindLink
		}
	}
	if i := slices.IndexFunc(delta.Changes, func(d policy.Change) bool { return d.Kind == c.Kind && d.Name == c.Name }); i >= 0 {
		c = delta.Changes[i]
	}
	rule := p.ruleFor(c)
	e := Explanation{Rule: rule.Name, Policy: rule.Source}
	for _, step := range rule.Steps {
		e.Steps = append(e.Steps, step.String())
	}
	if p.follows(c, rule) {
		e.Units = p.namersOf(c)
	}
	return e, cmp.Or(delta.readErr(), p.live.err)
}

// maxSuggested is how many paths a suggestion lists before it names their directories.
const maxSuggested = 10

// suggestion gives a policy that covers the changes that no rule does.
func (p *planner) suggestion() string {
	var paths, units, kinds []string
	for _, c := range p.unruled {
		switch c.Kind {
		case policy.KindFile, policy.KindDirectory, policy.KindLink:
			paths = append(paths, c.Name)
		case policy.KindUnit:
			units = append(units, c.Name)
		default:
			kinds = append(kinds, string(c.Kind))
		}
	}
	for i, file := range paths {
		paths[i] = policy.QuotePath(file)
		// A rule for all of /etc would hide every other.
		if dir := path.Dir(file); len(paths) > maxSuggested && strings.Count(dir, "/") > 1 {
			paths[i] = policy.QuotePath(dir) + "/*"
		}
	}
	rules := suggestedRule("paths", paths, "[none]  # or, if a service reads it: [try-restart: NAME.service]") +
		suggestedRule("units", units, "[derive: service]  # if it may start and stop at any time") +
		suggestedRule("kinds", kinds, "[none]")
	if rules == "" {
		return ""
	}
	return "apiVersion: mcagent.io/v1\nkind: Policy\nspec:\n  rules:\n" + rules
}

func suggestedRule(key string, values []string, actions string) string {
	if len(values) == 0 {
		return ""
	}
	slices.Sort(values)
	values = slices.Compact(values)
	for i, value := range values {
		if strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"'#,:?[]{}\`, r) }) {
			values[i] = strconv.Quote(value)
		}
	}
	return fmt.Sprintf("  - %s: [%s]\n    actions: %s\n", key, strings.Join(values, ", "), actions)
}
