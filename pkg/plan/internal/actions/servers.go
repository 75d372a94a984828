package actions

import (
	"slices"

	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/policy"
)

// holds reports whether a rule is for this host. One that needs a unit which the
// host lacks says nothing of the file, since a container may read it instead.
func (v *unitView) holds(rule *policy.Rule) bool {
	return len(rule.IfInstalled) == 0 || v.imagined || v.old.hasAny(rule.IfInstalled) || v.next.hasAny(rule.IfInstalled)
}

// hasAny reports whether a unit with one of some names or globs is installed, even if it is masked.
func (h *hostState) hasAny(patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if unit.ValidName(pattern) {
			return h.load(pattern).Exists() || h.load(pattern).Masked
		}
		return slices.ContainsFunc(h.installed(), func(name string) bool { return policy.MatchUnit([]string{pattern}, name) })
	})
}

// retires reports whether the change removes a file of a server that does not run
// afterwards. What is left of its config need not be valid.
func (r *ruleContext) retires() bool {
	return len(r.rule.IfInstalled) > 0 && !r.units.next.Exists(r.change.Name) &&
		!slices.ContainsFunc(r.rule.IfInstalled, func(name string) bool {
			return !unit.ValidName(name) || r.units.wasRunning(name) && !r.unitUpdater().diffOf(name).off
		})
}

// Renew is part of [derive.Units].
func (u unitUpdater) Renew(kind policy.ActionType, name, why string) {
	u.follow(policy.Step{Type: kind, Try: true}, name, why)
}

// Instances is part of [derive.Units].
func (v *unitView) Instances(template string) []string {
	return slices.DeleteFunc(model.SortedSet(v.instances(template)), unit.IsTemplate)
}

// Settings is part of [derive.Units].
func (v *unitView) Settings(name string) unit.Settings { return v.next.load(name).Settings }
