package executor

import (
	"context"
	"errors"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
)

const (
	guardInterval = 500 * time.Millisecond
	// guardBackoff spaces the tries at something that keeps failing.
	guardBackoff = 5 * time.Second
)

// Guard watches the open update until it has ended. It finishes or reverts the
// update if whoever began it is gone, or its deadline has passed. It takes the
// lock only to act. The engine has no Node and no Health.
func (e *Engine) Guard(ctx context.Context) error {
	for {
		wait, over, err := e.guardOnce(ctx)
		if over || ctx.Err() != nil {
			return nil
		}
		if err != nil && !errors.Is(err, ErrLocked) {
			e.emit(Event{Kind: Warning, Text: err.Error()})
		}
		if e.pause(ctx, wait) != nil {
			return nil // Being told to stop is no failure.
		}
	}
}

func (e *Engine) guardOnce(ctx context.Context) (wait time.Duration, over bool, err error) {
	s, err := e.store.Load()
	if err != nil {
		return time.Minute, false, err
	}
	if s.Open == nil && !e.armed() {
		return 0, true, nil
	}
	if due, err := e.guardDue(s.Open); !due {
		return guardInterval, false, err
	}
	wait = guardInterval
	_, err = e.session(ctx, Options{}, func(r *runner) (out Outcome, err error) {
		r.guard = true
		defer func() { over = r.txn == nil }()
		if due, err := e.guardDue(r.txn); !due {
			return out, err
		}
		wait = guardBackoff
		if r.txn != nil && !r.txn.Written {
			r.say(Note, "its owner is gone, and nothing was written; dropping it")
			return r.drop(Refused)
		}
		if out, err = r.resume(); out.Reason != "" {
			wait = guardInterval
			r.say(Note, "waiting for "+out.Reason)
		}
		if out.Result == Rebooting || out.Result == Waiting {
			wait = guardBackoff
		}
		return out, err
	})
	return wait, over, err
}

func (e *Engine) guardDue(t *store.Transaction) (bool, error) {
	if t == nil {
		return true, nil
	}
	now, err := e.moment()
	if err != nil {
		return false, err
	}
	o := t.Owner
	return due(t, now, e.live() && o.BootID == now.bootID && o.Start != "" && e.System.ProcessStart(o.PID) == o.Start), nil
}

// due decides whether the guard has something to do.
func due(t *store.Transaction, now moment, ownerLives bool) bool {
	switch {
	case t.BootID != now.bootID:
		return true
	case t.Halted:
		return false
	case t.Deadline != nil && now.until(t.Deadline) <= 0:
		return true
	case ownerLives:
		return false
	case !t.Written || t.Waiting == "" || t.Phase == plan.PhaseFinish:
		return true
	}
	// It waited for an agent that is now gone, so that wait needs an end.
	return t.Deadline == nil && t.Consent && !t.Reverting
}

// GuardEarly brings the files to the side that the journal names, before a
// boot's services read them. It leaves all else to Guard.
func (e *Engine) GuardEarly(ctx context.Context) error {
	if s, err := e.store.Load(); err != nil || s.Open == nil {
		return err
	}
	_, err := e.session(ctx, Options{}, func(r *runner) (Outcome, error) {
		r.guard = true
		if r.txn == nil || !r.txn.Written {
			return Outcome{}, nil
		}
		return Outcome{}, r.mendEarly()
	})
	return err
}

func (r *runner) mendEarly() error {
	if err := r.giveUp(); err != nil {
		return err
	}
	t := r.txn
	if !midWrite(t) {
		return r.mendAfterBoot()
	}
	return r.host.Write(r.prog.side(t), r.store.Blobs)
}

// midWrite reports whether the tree may be part one config's and part another's.
func midWrite(t *store.Transaction) bool {
	return t.Wrote && t.Phase == plan.PhaseWrite || t.Reverting && (t.Phase == plan.PhaseDrain || t.Phase == plan.PhaseWrite)
}
