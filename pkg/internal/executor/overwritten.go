package executor

import (
	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/executor/prepare"
	"github.com/mcagent/mcagent/pkg/internal/packages"
	"github.com/mcagent/mcagent/pkg/internal/revocation"
	"github.com/mcagent/mcagent/pkg/internal/shortlist"
	"github.com/mcagent/mcagent/pkg/plan"
)

// writeTree writes some work, and saves whatever others have put in its way since it was planned.
func (r *runner) writeTree(work plan.Work) error {
	saver := prepare.NewSaver(r.store, r.txn, r.prog)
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
	return r.withoutRevokedKeys(work, func(work plan.Work, blobs config.Blobs) error { return r.host.WriteSaving(work, blobs, saver) })
}

// withoutRevokedKeys allows for the SSH keys that the host's pool has revoked since the work was planned.
func (r *runner) withoutRevokedKeys(work plan.Work, use func(plan.Work, config.Blobs) error) error {
	return revocation.Keeper{Host: r.host, Store: r.store}.Withhold(r.state, work, use)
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
	if err = shortlist.Errors(errOwned, err); err != nil {
		return err
	}
	return packages.Open(r.ctx, r.host, r.host.Tree()).FinishUpgrades(work, claimed, owned)
}
