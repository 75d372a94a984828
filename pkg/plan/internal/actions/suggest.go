package actions

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/policy"
)

// maxSuggested is how many paths a suggestion lists before it names their directories.
const maxSuggested = 10

// Suggestion gives a policy that covers the changes that no rule does.
func (p *Planner) Suggestion() string {
	var paths, units, kinds []string
	for _, c := range p.uncovered {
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
	values = model.SortedSet(values)
	for i, value := range values {
		if strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"'#,:?[]{}\`, r) }) {
			values[i] = strconv.Quote(value)
		}
	}
	return fmt.Sprintf("  - %s: [%s]\n    actions: %s\n", key, strings.Join(values, ", "), actions)
}
