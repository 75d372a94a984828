package executor

import (
	"slices"

	"github.com/mcagent/mcagent/pkg/internal/overwritten"
	"github.com/mcagent/mcagent/pkg/internal/packages"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
)

const overwrittenDir = "overwritten"

func (e *Engine) newSaver(t *store.Transaction, p *program) *overwritten.Saver {
	return &overwritten.Saver{Archive: overwritten.Archive(e.store.Path(overwrittenDir)), Serial: t.Target.Serial, Inherited: p.Inherited.Work}
}

func (p *preparer) saveOverwritten() error {
	saver := p.newSaver(p.txn, p.prog)
	err := saver.SavePlanned(p.proposal.Input, p.proposal.Plan, p.store.Blobs)
	for _, text := range saver.Messages {
		p.report(Note, text)
	}
	return err
}

// writeTree writes some work, and saves whatever others have put in its way since it was planned.
func (r *runner) writeTree(work plan.Work) error {
	if r.txn.Reverting {
		work.Paths = r.withoutUpgraded(work.Paths)
	}
	saver := r.newSaver(r.txn, r.prog)
	err := r.host.WriteSaving(work, r.store.Blobs, saver)
	for _, text := range saver.Messages {
		r.report(Warning, text)
	}
	return err
}

// withoutUpgraded leaves out of a rollback each path that goes back to the host, and
// at which a package has put its file meanwhile. The host would have that without us.
func (r *runner) withoutUpgraded(ops []plan.PathOp) []plan.PathOp {
	owned := &plan.Ledger{}
	if g := r.state.Current(); g != nil {
		var err error
		if owned, err = readRecord[plan.Ledger](r.Engine, "list of owned paths", g, g.Ledger); err != nil {
			return ops // The write saves what it replaces.
		}
	}
	tree := r.host.Tree()
	state := packages.Open(r.ctx, r.host, tree).State
	return slices.DeleteFunc(slices.Clone(ops), func(op plan.PathOp) bool {
		if _, ours := owned.Paths[op.Path]; ours {
			return false
		}
		have, err := tree.Inspect(op.Path)
		return err == nil && have.Type == plan.File && have.Content != op.Before.Content && have.Content != op.After.Content &&
			state(op.Path) == plan.PackageIntact
	})
}
