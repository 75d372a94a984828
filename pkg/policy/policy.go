// Package policy maps the changes of a plan to the actions that make them take effect.
//
// A caller parses each policy document with [Parse], combines the results with
// a built-in policy by [Compose], and hands the outcome to the planner.
package policy

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Policy is a set of rules on top of a built-in policy. It round-trips through
// JSON. The built-in rules are named by Base, not copied.
type Policy struct {
	// Name says what the policy is made of, for people.
	Name string `json:"name,omitempty"`
	// Base names the built-in policy that decides what Rules do not. Empty means default.
	Base string `json:"base,omitempty"`
	// Rules are tried in order.
	Rules []Rule `json:"rules,omitempty"`
	// Checks must pass after every update that changes the host.
	Checks []Check `json:"checks,omitempty"`
	// Settle is how long a unit must stay up to count as healthy. Nil means 2 s.
	Settle *time.Duration `json:"settle,omitempty"`
	// OnFailure applies to the rules that set none.
	OnFailure OnFailure `json:"onFailure,omitempty"`
	// FollowUnits gives a file that no rule covers the actions of the units that, by evidence, read it.
	FollowUnits bool `json:"followUnits,omitempty"`
	// ExclusiveSSHKeys removes the keys of a declared user that the config does not list.
	ExclusiveSSHKeys bool `json:"exclusiveSSHKeys,omitempty"`
	// IgnoreUnits are names or globs of units whose failure fails no update.
	IgnoreUnits []string `json:"ignoreUnits,omitempty"`
	// Uncovered is for the changes that neither a rule nor evidence covers. Empty means a reboot.
	Uncovered Uncovered `json:"uncovered,omitempty"`
}

// Uncovered is what a change takes when nothing says what it needs.
type Uncovered string

// The responses to a change that nothing covers.
const (
	UncoveredReboot   Uncovered = "reboot"
	UncoveredRefuse   Uncovered = "refuse"
	UncoveredNextBoot Uncovered = "next-boot"
)

// OnUncovered says what a change takes that neither a rule nor evidence covers. A later
// release may have stored a word that this one does not know, which gets a reboot.
func (p *Policy) OnUncovered() Uncovered {
	if p.Uncovered == UncoveredRefuse || p.Uncovered == UncoveredNextBoot {
		return p.Uncovered
	}
	return UncoveredReboot
}

// Rule says what some changes need. A field that it leaves nil or empty is
// decided by the next rule that matches.
type Rule struct {
	// Name is for reasons, and Source names the policy that holds the rule.
	Name   string `json:"name"`
	Source string `json:"source"`

	// A rule matches a change that any of Paths, Units and Kinds picks. A path is
	// a glob, or else matches itself and all beneath it. Except takes paths out.
	Paths  []string `json:"paths,omitempty"`
	Except []string `json:"except,omitempty"`
	Units  []string `json:"units,omitempty"`
	Kinds  []Kind   `json:"kinds,omitempty"`
	// Ops, if set, limits the rule to these.
	Ops []Op `json:"ops,omitempty"`

	Steps []Step `json:"steps,omitzero"`
	// Validators are argument lists, in which "{}" stands for each changed path.
	Validators [][]string `json:"validators,omitzero"`
	Checks     []Check    `json:"checks,omitzero"`
	OnFailure  OnFailure  `json:"onFailure,omitempty"`
	Drift      DriftMode  `json:"drift,omitempty"`
	// FollowUnits adds the actions of the units that name a matched file.
	FollowUnits bool `json:"followUnits,omitempty"`
	// Longest marks a rule of OpenShift's format, where the longest path wins.
	Longest bool `json:"longest,omitempty"`
	// Fallback makes Steps hold only for a file of which there is no evidence that a unit reads it.
	Fallback bool `json:"fallback,omitempty"`
	// IfInstalled, if set, makes the rule hold only on a host that has a unit with one of these names or globs.
	IfInstalled []string `json:"ifInstalled,omitempty"`
}

// DriftMode is what the daemon does about a change that someone made by hand.
type DriftMode string

// The responses to drift. DriftUnset leaves it to the daemon's setting.
const (
	DriftUnset  DriftMode = ""
	DriftReport DriftMode = "report"
	DriftRepair DriftMode = "repair"
	DriftBlock  DriftMode = "block"
)

// SettleTime is how long a unit must stay up to count as healthy.
func (p *Policy) SettleTime() time.Duration {
	if p.Settle == nil {
		return 2 * time.Second
	}
	return *p.Settle
}

// Compose combines policies with a built-in one. The host's own policies override
// those shipped with the config, which override the base, and within each list a
// later one overrides an earlier one. An empty base means the one that the
// policies name, or else default.
func Compose(base string, shipped, host []*Policy) (*Policy, error) {
	out := merge(slices.Concat(shipped, host))
	out.Base = cmp.Or(base, out.Base, defaultName)
	if err := checkBuiltin(out.Base); err != nil {
		return nil, err
	}
	if out.Base == openshiftName {
		exceptLongerDefaults(out.Rules)
	}
	out.Name = strings.TrimPrefix(out.Name+" over "+out.Base, " over ")
	return out, nil
}

// merge makes one policy of several. A later one overrides an earlier one.
func merge(layers []*Policy) *Policy {
	out := &Policy{}
	var names []string
	for _, p := range slices.Backward(layers) {
		if p == nil {
			continue
		}
		out.Base = cmp.Or(out.Base, p.Base)
		out.Rules = append(out.Rules, p.Rules...)
		out.Checks = append(out.Checks, p.Checks...)
		out.IgnoreUnits = append(out.IgnoreUnits, p.IgnoreUnits...)
		out.Settle = cmp.Or(out.Settle, p.Settle)
		out.OnFailure = cmp.Or(out.OnFailure, p.OnFailure)
		out.Uncovered = cmp.Or(out.Uncovered, p.Uncovered)
		out.FollowUnits = out.FollowUnits || p.FollowUnits
		out.ExclusiveSSHKeys = out.ExclusiveSSHKeys || p.ExclusiveSSHKeys
		if p.Name != "" && p.Name != p.Base {
			names = append(names, p.Name)
		}
	}
	out.Name = strings.Join(names, " over ")
	return out
}
