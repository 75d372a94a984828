package executor

import (
	"errors"
	"fmt"
	"slices"

	"github.com/mcagent/mcagent/pkg/internal/executor/program"
	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

// leftoverPathsNote holds the earlier state of the paths that Leftovers.SideEffects names.
const leftoverPathsNote = "leftover-paths.json"

// restoreLeftovers does what it can of an earlier rollback, as the plan assumes. What
// still cannot be restored fails the update only if the update needs that very thing.
func (p *preparer) restoreLeftovers() error {
	p.leftovers = p.proposal.Leftovers
	return joinErrors(p.restoreLeftoverRecords(), p.restoreLeftoverPaths(), p.restoreLeftoverBoot())
}

func (p *preparer) restoreLeftoverRecords() error {
	if len(p.leftovers.Records) == 0 {
		return nil
	}
	undo, taken := p.Planner().UndoOf(p.leftovers.Records)
	var failed []string
	for _, op := range undo.Records {
		err := p.host.Write(plan.Work{Records: []plan.RecordOp{op}}, nil)
		if err == nil {
			continue
		}
		if !host.Only(p.prog.Work, func(path string) bool { return path == op.Path }).Empty() {
			return err
		}
		failed = append(failed, op.Path)
		p.report(Warning, fmt.Sprintf("%s is still as a failed update left it: %v", op.Path, err))
	}
	if err := joinTaken(taken); err != nil {
		p.report(Warning, "an account that a failed update removed is still missing: "+err.Error())
	}
	left := slices.DeleteFunc(slices.Clone(p.leftovers.Records), func(op plan.RecordOp) bool {
		return !slices.Contains(failed, op.Path) && (op.Format != plan.Accounts || len(taken) == 0)
	})
	p.leftovers.Records = plan.Work{Records: left}.WithoutUndoneEdits(p.host.ReadFile).Records
	return nil
}

func (p *preparer) restoreLeftoverPaths() error {
	if len(p.leftovers.SideEffects) == 0 {
		return nil
	}
	var earlier, latest []host.SavedPath
	if err := joinErrors(p.store.ReadNote(leftoverPathsNote, &earlier), p.store.ReadNote(savedPathsNote, &latest)); err != nil {
		return err
	}
	// Where two updates have changed one path, the earlier one has saved the host's own state.
	known := p.proposal.State.Leftovers.SideEffects
	fresh := slices.DeleteFunc(slices.Clone(p.leftovers.SideEffects), func(path string) bool { return slices.Contains(known, path) })
	saved := slices.Concat(onlySaved(earlier, known), onlySaved(latest, fresh))
	if err := p.store.WriteNote(leftoverPathsNote, saved); err != nil {
		return err
	}
	result := p.host.RestorePaths(saved)
	p.host.Sync()
	for _, text := range result.Notes {
		p.report(Warning, text)
	}
	if err := joinErrors(result.Errors...); err != nil {
		p.report(Warning, "some paths are still as a failed update left them: "+err.Error())
	}
	// What the new config declares is its own from now on.
	declared, err := p.host.SavePaths(nil, p.prog.SideEffects)
	p.leftovers.SideEffects = slices.DeleteFunc(result.Paths, func(path string) bool {
		_, owned := p.proposal.Plan.Ledger.Paths[path]
		return owned || len(onlySaved(declared, []string{path})) > 0
	})
	return err
}

func (p *preparer) restoreLeftoverBoot() error {
	records := p.leftovers.Boot
	if len(records) == 0 {
		return nil
	}
	if err := p.revertBoot(p.ctx, records); err != nil {
		if p.prog.Work.OS != nil || program.Has(p.prog.Actions, policy.Reboot) {
			return fmt.Errorf("%w: %w", errFailedBootIsNext, err)
		}
		p.report(Warning, "the next boot is still as a failed update left it: "+err.Error())
		return nil
	}
	if p.leftovers.Boot = nil; p.live() && p.Boot.Verify(p.ctx, records[0], true) != nil {
		p.leftovers.FailedBoot = p.txn.BootID
	}
	return nil
}

var errFailedBootIsNext = errors.New("cannot reboot or change the OS while the next boot is a failed update's")

// describeLeftovers gives the status's lines about them.
func describeLeftovers(left store.Leftovers, bootID string) (list []string) {
	if files := left.Files(); len(files) > 0 {
		list = append(list, "the rollback of "+abbreviate(files)+", which the first update or repair that can do so completes")
	}
	if len(left.Boot) > 0 {
		return append(list, "the rollback of the next boot, which the first update or repair that can change it completes; do not reboot until then")
	}
	if left.FailedBoot != "" && left.FailedBoot == bootID {
		list = append(list, "a reboot, since this boot is that of a failed update")
	}
	return list
}
