package answers

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/display"
	"github.com/mcagent/mcagent/pkg/internal/member"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

// These bound a summary to about 7 KiB, since each watcher of a cluster's Nodes gets it.
const (
	changesBudget  = 4 << 10
	actionsBudget  = 2 << 10
	warningsBudget = 1 << 10
	maxLine        = 400
)

// Summarize gives what may leave the host of a plan. The warnings come before the plan's own.
func Summarize(p *plan.Plan, warnings []string) *member.PlanSummary {
	s := &member.PlanSummary{Disruption: p.Disruption}
	changes := (&display.Plan{Plan: p}).ChangeLines()
	var actions []string
	for _, a := range p.Actions {
		s.Drains, s.Reboots = s.Drains || a.Type == policy.Drain, s.Reboots || a.Type == policy.Reboot
		actions = append(actions, describe(a))
	}
	warnings = slices.Concat(warnings, p.Warnings)
	s.Changes, s.Actions, s.Warnings = cut(changes, changesBudget), cut(actions, actionsBudget), cut(warnings, warningsBudget)
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %q %q %q", p.Disruption, changes, actions, warnings))
	s.Digest = hex.EncodeToString(sum[:8])
	return s
}

// describe names only the program of a command, since its arguments may be lines of a file.
func describe(a plan.Action) string {
	short := plan.Action{Type: a.Type, Unit: a.Unit, User: a.User, Command: a.Command[:min(len(a.Command), 1)]}
	text := display.Action(short)
	for _, c := range a.Also {
		text += fmt.Sprintf(", also %s %s", c.Type, c.Unit)
	}
	if (a.Type == policy.Drain || a.Type == policy.Reboot) && len(a.Reasons) > 0 {
		text += " <- " + a.Reasons[0]
	}
	return text
}

// cut keeps as many of the first lines as fit in budget bytes.
func cut(all []string, budget int) member.Lines {
	lines := member.Lines{Count: len(all)}
	for _, line := range all {
		if len(line) > maxLine {
			line = strings.ToValidUTF8(line[:maxLine], "") + "..."
		}
		if budget -= len(line); budget < 0 {
			break
		}
		lines.First = append(lines.First, line)
	}
	return lines
}
