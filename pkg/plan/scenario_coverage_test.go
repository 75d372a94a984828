package plan_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
	"github.com/mcagent/mcagent/templates/policies"
)

// TestScenariosReachEverything fails for a built-in rule, a derive format, or a
// kind of change or action that no scenario shows, and no line of testdata/rules.txt.
func TestScenariosReachEverything(t *testing.T) {
	reached := map[string]bool{}
	for _, file := range scenarioFiles(t) {
		_, results := runScenario(t, file)
		for _, r := range results {
			if r.plan != nil {
				markReached(reached, r.policy, r.plan)
			}
		}
	}
	for _, c := range ruleCases(t) {
		markReached(reached, &policy.Policy{}, c.plan(t))
	}
	for _, name := range slices.Concat(builtinRulesAndFormats(t), policyConstants(t, "Kind", "Op", "Effect", "ActionType")) {
		if !reached[name] {
			t.Errorf("no scenario in testdata reaches %s", name)
		}
	}
}

func markReached(reached map[string]bool, pol *policy.Policy, p *plan.Plan) {
	// A format that only checks a file shows in a warning.
	reasons := strings.Join(p.Warnings, "\n")
	for _, a := range p.Actions {
		reached["ActionType "+string(a.Type)] = true
		reasons += strings.Join(a.Reasons, "\n")
	}
	for _, c := range p.Changes {
		reached["Kind "+string(c.Kind)], reached["Op "+string(c.Op)], reached["Effect "+string(c.Effect)] = true, true, true
		rule := pol.Match(c)
		// To match is not enough: a rule that can ask for an action must have asked for one.
		canAct := slices.ContainsFunc(rule.Steps, func(s policy.Step) bool { return s.Type != policy.None && s.Type != policy.NextBoot })
		if c.Inert() || canAct && !strings.Contains(reasons, "("+ruleName(rule)+")") {
			continue
		}
		reached[ruleName(rule)] = true
		for _, step := range rule.Steps {
			reached["ActionType "+string(step.Type)], reached["format "+step.Format] = true, true
		}
	}
}

func ruleName(r policy.Rule) string { return fmt.Sprintf("rule %s of %s", r.Name, r.Source) }

func builtinRulesAndFormats(t *testing.T) []string {
	t.Helper()
	files, err := doublestar.Glob(policies.FS, "**/*.yaml")
	if err != nil || len(files) == 0 {
		t.Fatalf("found no built-in policies: %v", err)
	}
	var names []string
	for _, file := range files {
		data, err := policies.FS.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		p, err := policy.Parse(file, data)
		if err != nil {
			t.Fatal(err)
		}
		for _, rule := range p.Rules {
			names = append(names, ruleName(rule))
		}
	}
	for _, format := range policy.Formats() {
		names = append(names, "format "+format)
	}
	return names
}

// policyConstants lists the string constants of some types of package policy, as
// "Type value". It reads the source, so that a new constant is never overlooked.
func policyConstants(t *testing.T, types ...string) []string {
	t.Helper()
	files, err := filepath.Glob("../policy/*.go")
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, file := range files {
		tree, err := parser.ParseFile(token.NewFileSet(), file, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(tree) {
			spec, ok := node.(*ast.ValueSpec)
			if !ok || len(spec.Values) != 1 || !slices.Contains(types, fmt.Sprint(spec.Type)) {
				continue
			}
			if literal, ok := spec.Values[0].(*ast.BasicLit); ok {
				value, _ := strconv.Unquote(literal.Value)
				names = append(names, fmt.Sprint(spec.Type)+" "+value)
			}
		}
	}
	for _, name := range types {
		if !slices.ContainsFunc(names, func(found string) bool { return strings.HasPrefix(found, name+" ") }) {
			t.Fatalf("found no constants of type policy.%s", name)
		}
	}
	return names
}
