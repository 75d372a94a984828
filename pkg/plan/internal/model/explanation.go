package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/policy"
)

// OnlyAtBoot is the reason for a change to the OS, which no rule can spare a reboot.
const OnlyAtBoot = "only a boot brings it about"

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
	// Configs has the rule of each server's config that loads the path, which it follows too.
	Configs map[string]Explanation `json:"configs,omitempty"`
	// SSHKeys is for a change to a user's keys, if the config declares any.
	SSHKeys *Explanation `json:"sshKeys,omitempty"`
}

// String says it in one line.
func (e Explanation) String() string {
	var parts []string
	if e.Rule != "" {
		parts = append(parts, fmt.Sprintf("%s (rule %s of %s)", strings.Join(e.Steps, "; "), e.Rule, e.Policy))
	} else if len(e.Steps) > 0 {
		parts = append(parts, "reboot ("+OnlyAtBoot+")")
	}
	for _, link := range slices.Sorted(maps.Keys(e.Links)) {
		parts = append(parts, "as "+link+" links to it: "+e.Links[link].String())
	}
	for _, config := range slices.Sorted(maps.Keys(e.Configs)) {
		parts = append(parts, "as "+config+" leads to it: "+e.Configs[config].String())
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
