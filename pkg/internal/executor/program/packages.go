package program

import (
	"slices"

	"github.com/mcagent/mcagent/pkg/internal/shortlist"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

// PackageStep is for an update that changes packages. Its program begins with no files to
// write, and gets them once the packages are in place and the files are planned again.
type PackageStep struct {
	// Done is set in the program that has the files.
	Done bool `json:"done,omitempty"`
	// Drifted names the changes that the host had before the update, and Planned those of its plan.
	Drifted []string `json:"drifted,omitempty"`
	Planned []string `json:"planned,omitempty"`
	// Force and RollbackTo are those of the plan's input.
	Force      bool         `json:"force,omitempty"`
	RollbackTo *plan.Ledger `json:"rollbackTo,omitempty"`
}

// PackagesDue reports whether the update has yet to get through its packages.
func (p *Program) PackagesDue() bool { return p.PackageStep != nil && !p.PackageStep.Done }

// NameOf names a change in a PackageStep.
func NameOf(c policy.Change) string { return string(c.Kind) + " " + c.Name }

// NamesOf is NameOf for each change.
func NamesOf(changes []policy.Change) (names []string) {
	for _, c := range changes {
		names = append(names, NameOf(c))
	}
	return names
}

// DescribePackages says what some ops do, in a line for each kind.
func DescribePackages(ops []plan.PackageOp) (lines []string) {
	var come, gone []string
	for _, op := range ops {
		if op.After {
			come = append(come, op.String())
		} else if !slices.ContainsFunc(ops, func(other plan.PackageOp) bool { return other.After && other.Name == op.Name }) {
			gone = append(gone, op.String())
		}
	}
	const shown = 5
	if len(come) > 0 {
		lines = append(lines, "install "+shortlist.Join(come, shown, ", "))
	}
	if len(gone) > 0 {
		lines = append(lines, "remove "+shortlist.Join(gone, shown, ", "))
	}
	return lines
}
