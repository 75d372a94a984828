package executor

import (
	"context"
	"fmt"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/executor/planning"
	"github.com/mcagent/mcagent/pkg/plan"
)

// lockAccounts takes the lock of the account files, if the work needs it, and
// makes sure under it that the plan still fits them.
func (e *Engine) lockAccounts(ctx context.Context, work plan.Work) (unlock func(), err error) {
	if unlock, err = e.host.LockAccounts(work); err != nil {
		return nil, err
	}
	if err := e.host.CheckAccounts(ctx, work); err != nil {
		unlock()
		return nil, fmt.Errorf("%w: %w", planning.ErrStale, err)
	}
	return unlock, nil
}

// checkAccountsLock finds a busy vipw before the node is drained.
func (p *preparer) checkAccountsLock() error {
	unlock, err := p.lockAccounts(p.ctx, p.prog.Work)
	if err == nil {
		unlock()
	}
	return err
}

// work is the program's work. That of a rollback is fitted to the accounts as they are now.
func (r *runner) work() plan.Work {
	work := r.prog.WorkFor(r.txn)
	if !r.txn.Reverting {
		return work
	}
	work, notes, _ := work.FitToAccounts(r.host.ReadFile)
	for _, note := range notes {
		if !strings.Contains(r.txn.Cause, note) {
			r.noteInCause(note)
		}
	}
	return work
}

// endRemovedUsers ends the processes of the users that are gone. That cannot be
// undone, so it comes after the checks and the trial.
func (r *runner) endRemovedUsers() {
	for uid, name := range r.prog.WorkFor(r.txn).RemovedUsers() {
		// This process may be in the user's session, so the guard must know how far it got.
		if r.warn(r.save()); r.live() {
			if err := r.host.EndProcessesOf(context.WithoutCancel(r.ctx), uid); err != nil {
				r.warn(fmt.Errorf("cannot end the processes of user %s: %w", name, err))
			}
		}
	}
}
