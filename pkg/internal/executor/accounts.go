package executor

import (
	"context"
	"fmt"

	"github.com/mcagent/mcagent/pkg/plan"
)

// accountFacts remembers each answer of the name service, so that one plan sees one host.
func (e *Engine) accountFacts(ctx context.Context) plan.AccountFacts {
	const secondsPerDay = 24 * 60 * 60
	facts := plan.AccountFacts{Today: int(e.now().Unix() / secondsPerDay)}
	if !e.host.Live() {
		return facts
	}
	answers := map[[2]string]string{}
	facts.Lookup = func(database, key string) (line string, err error) {
		line, known := answers[[2]string{database, key}]
		if !known {
			if line, err = e.host.LookupAccount(ctx, database, key); err == nil {
				answers[[2]string{database, key}] = line
			}
		}
		return line, err
	}
	return facts
}

// lockAccounts takes the lock of the account files, if the work needs it, and
// makes sure under it that the plan still fits them.
func (e *Engine) lockAccounts(ctx context.Context, work plan.Work) (unlock func(), err error) {
	if unlock, err = e.host.LockAccounts(work); err != nil {
		return nil, err
	}
	if err := e.host.CheckAccounts(ctx, work); err != nil {
		unlock()
		return nil, fmt.Errorf("%w: %w", ErrStale, err)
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

// endRemovedUsers ends the processes of the users that are gone. That cannot be
// undone, so it comes after the checks and the trial.
func (r *runner) endRemovedUsers() {
	for uid, name := range r.prog.work(r.txn).RemovedUsers() {
		// This process may be in the user's session, so the guard must know how far it got.
		if r.warn(r.save()); r.live() {
			if err := r.host.EndProcessesOf(context.WithoutCancel(r.ctx), uid); err != nil {
				r.warn(fmt.Errorf("cannot end the processes of user %s: %w", name, err))
			}
		}
	}
}
