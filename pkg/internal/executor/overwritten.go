package executor

import (
	"github.com/mcagent/mcagent/pkg/internal/executor/program"
	"github.com/mcagent/mcagent/pkg/internal/overwritten"
	"github.com/mcagent/mcagent/pkg/internal/packages"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
)

func (e *Engine) archive() overwritten.Archive {
	return overwritten.Archive(e.store.Path(store.OverwrittenDir))
}

func (e *Engine) newSaver(t *store.Transaction, p *program.Program) *overwritten.Saver {
	return &overwritten.Saver{Archive: e.archive(), Key: e.store.Key, Serial: t.Target.Serial, Inherited: p.Inherited.Work}
}

func (p *preparer) saveOverwritten() error {
	if p.prog.PackagesDue() {
		return nil
	}
	saver := p.newSaver(p.txn, p.prog)
	err := saver.SavePlanned(p.proposal.Input, p.proposal.Plan, p.store.Blobs)
	for _, text := range saver.Messages {
		p.report(Note, text)
	}
	return err
}

// writeTree writes some work, and saves whatever others have put in its way since it was planned.
func (r *runner) writeTree(work plan.Work) error {
	saver := r.newSaver(r.txn, r.prog)
	defer func() {
		for _, text := range saver.Messages {
			r.report(Warning, text)
		}
	}()
	if r.txn.Reverting {
		work.Paths = r.withoutUpgraded(work.Paths)
		fitted, lost := r.refit(work)
		if err := saver.SaveLost(lost, r.store.Blobs); err != nil {
			return err
		}
		work.Paths, work.Records = fitted.Paths, r.host.WithoutLostParts(fitted.Records)
	}
	return r.host.WriteSaving(work, r.store.Blobs, saver)
}

// withoutUpgraded leaves out of a rollback each path that goes back to the host, and
// at which a package has put its file meanwhile. The host would have that without us.
func (r *runner) withoutUpgraded(ops []plan.PathOp) []plan.PathOp {
	owned, err := r.Planner().LedgerOf(r.state.Current())
	if err != nil {
		return ops // The write saves what it replaces.
	}
	return packages.Open(r.ctx, r.host, r.host.Tree()).WithoutUpgraded(ops, owned)
}

// finishUpgrades gives each path that a rollback has returned to the host the
// file that a package has left beside ours meanwhile.
func (r *runner) finishUpgrades(work plan.Work) error {
	owned, errOwned := r.Planner().LedgerOf(r.state.Current())
	claimed, err := r.Planner().LedgerOf(&r.txn.Target)
	if err = joinErrors(errOwned, err); err != nil {
		return err
	}
	return packages.Open(r.ctx, r.host, r.host.Tree()).FinishUpgrades(work, claimed, owned)
}
