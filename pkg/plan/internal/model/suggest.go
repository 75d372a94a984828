package model

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/mcagent/mcagent/pkg/policy"
)

// MaxSuggested is how many paths a suggestion lists before it names their directories.
const MaxSuggested = 10

// SuggestPolicy gives a policy that covers some changes which no rule does.
func SuggestPolicy(uncovered []policy.Change) string {
	var paths, units, kinds []string
	for _, c := range uncovered {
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
		if dir := path.Dir(file); len(paths) > MaxSuggested && strings.Count(dir, "/") > 1 {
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
	values = SortedSet(values)
	for i, value := range values {
		if strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"'#,:?[]{}\`, r) }) {
			values[i] = strconv.Quote(value)
		}
	}
	return fmt.Sprintf("  - %s: [%s]\n    actions: %s\n", key, strings.Join(values, ", "), actions)
}
