package executor

import (
	"context"
	"errors"
	"fmt"

	"github.com/mcagent/mcagent/pkg/internal/executor/prepare"
	"github.com/mcagent/mcagent/pkg/internal/executor/program"
	"github.com/mcagent/mcagent/pkg/internal/host/system"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

// reboot ends the activate phase with a reboot, or with a wait for one.
func (r *runner) reboot() error {
	t := r.txn
	if len(r.state.Leftovers.Boot) > 0 && !t.Reverting {
		return prepare.ErrFailedBootIsNext
	}
	t.AwaitReboot()
	if !t.RebootAllowed {
		return r.postponeReboot(RebootPending, "a reboot; any boot will do, or run `mcagent resume --reboot`")
	}
	if err := r.checkStillWanted(); err != nil {
		return err
	}
	if err := r.System.CheckInhibitors(r.ctx); err != nil {
		return r.postponeReboot(RebootInhibited, err.Error())
	}
	if err := r.drainForReboot(); err != nil {
		return err
	}
	// An updater may have staged an OS since the plan was made. A rollback must reboot regardless.
	if !t.Reverting && !t.RebootOnly {
		if err := r.Boot.CheckNextBoot(r.ctx); err != nil {
			return err
		}
	}
	t.BeginReboot()
	if err := r.save(); err != nil {
		return err
	}
	r.announce(plan.Action{Phase: plan.PhaseActivate, Type: policy.Reboot})
	switch err := r.System.Reboot(context.WithoutCancel(r.ctx)); {
	case errors.As(err, new(*system.InhibitedError)):
		return r.postponeReboot(RebootInhibited, err.Error())
	case err != nil && !r.stopping():
		return fmt.Errorf("cannot reboot: %w", err)
	}
	return &waitError{Rebooting, "the reboot"}
}

// postponeReboot waits. The time of a trial that the operator asked for runs meanwhile.
func (r *runner) postponeReboot(result Result, reason string) error {
	if t := r.txn; t.Trial > 0 && t.TrialLogin == "" {
		t.StartDeadline(r.clock(), t.Trial)
	}
	return &waitError{result, reason}
}

// checkInhibitorsEarly keeps a node in service while its reboot would have to wait.
func (r *runner) checkInhibitorsEarly() error {
	if !r.txn.RebootAllowed || !program.Has(r.actions(), policy.Reboot) {
		return nil
	}
	return r.System.CheckInhibitors(r.ctx)
}

// guardMayReboot reports whether a reboot is due that needs no agent, so that only an inhibitor holds it.
func guardMayReboot(t *store.Transaction) bool {
	return t.State() == store.AwaitingReboot && t.RebootAllowed && (!t.NodeDrains || t.Drained && t.Reverting)
}
