package executor

import (
	"context"
	"fmt"
	"strings"

	"github.com/mcagent/mcagent/pkg/plan"
)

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
