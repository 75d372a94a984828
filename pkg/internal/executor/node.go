package executor

import (
	"fmt"

	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

func (r *runner) drains() bool { return r.live() && r.txn.NodeDrains && has(r.actions(), policy.Drain) }

func (r *runner) wait() error {
	if !r.drains() {
		return nil
	}
	if r.Node == nil {
		return r.awaitAgent("to drain the host")
	}
	r.fresh = false
	if r.txn.Waiting == "" {
		r.say(Began, "")
	}
	return r.admit()
}

// admit gets the permit and the lock. Both must hold at once.
func (r *runner) admit() error {
	r.agentIsBack()
	if err := r.permit(); err != nil {
		return err
	}
	r.state.Locked = true
	if err := r.save(); err != nil {
		return err
	}
	if err := r.Node.Lock(r.ctx); err != nil {
		return r.waitFor(err)
	}
	r.admitted = true
	return nil
}

// permit gives the node back while it waits, unless files are already written.
func (r *runner) permit() error {
	if err := r.wanted(); err != nil {
		return err
	}
	refusal := r.Node.Permit(r.ctx)
	if refusal == nil {
		return nil
	}
	if t := r.txn; !t.Written && r.ctx.Err() == nil {
		t.Phase, t.Drained = plan.PhaseWait, false
		if err := r.payDebts(); err != nil {
			refusal = fmt.Errorf("%w; %w", refusal, err)
		}
	}
	return r.waitFor(refusal)
}

func (r *runner) waitFor(reason error) error {
	if err := r.ctx.Err(); err != nil {
		return err
	}
	return &pause{Waiting, reason.Error()}
}

func (r *runner) drain() error {
	t := r.txn
	switch {
	case !has(r.actions(), policy.Drain):
		return nil
	case !r.live():
		r.skip(inPhase(r.actions(), plan.PhaseDrain))
		return nil
	case !t.NodeDrains || t.Reverting && (t.Drained || r.Node == nil):
		return nil
	case t.Reverting:
		// A broken host is worse than an undrained restart. A reboot insists on the drain later.
		if err := r.evict(); err != nil {
			r.say(Warning, err.Error())
		}
		return nil
	}
	if err := r.evict(); err != nil {
		return err
	}
	return r.permit()
}

func (r *runner) evict() error {
	r.state.Drained = true
	if r.txn.Phase == plan.PhaseDrain {
		r.say(Began, "")
	}
	if err := r.save(); err != nil {
		return err
	}
	r.announce(plan.Action{Phase: plan.PhaseDrain, Type: policy.Drain})
	if err := r.Node.Drain(r.ctx); err != nil {
		return fmt.Errorf("cannot drain the host: %w", err)
	}
	r.txn.Drained, r.txn.Disrupted = true, true
	return nil
}

// clearForReboot makes sure once more that the host is drained, and may go down.
func (r *runner) clearForReboot() error {
	t := r.txn
	switch {
	case !t.NodeDrains:
		return nil
	case r.Node == nil && t.Drained && (t.Reverting || r.opts.Reboot):
		return nil
	case r.Node == nil:
		return r.awaitAgent("to drain the host before it reboots")
	case t.Reverting:
		// What is being undone may be the very thing that keeps a second drain from working.
		was := t.Drained
		err := r.evict()
		if err != nil && was && r.ctx.Err() == nil {
			r.say(Warning, err.Error())
			return nil
		}
		return err
	}
	if !r.admitted {
		if err := r.admit(); err != nil {
			return err
		}
	}
	if err := r.evict(); err != nil {
		return err
	}
	return r.permit()
}

// awaitAgent leaves to the agent what only it can do, but not for ever.
func (r *runner) awaitAgent(what string) error {
	if t := r.txn; t.Deadline == nil && !t.Reverting {
		t.Deadline = r.clock().after(t.Patience)
	}
	return &pause{Waiting, "the agent, " + what}
}

func (r *runner) agentIsBack() {
	if r.txn.Trial == 0 {
		r.txn.Deadline = nil
	}
}

func owesUnlock(s *store.State) bool { return s.Locked && (s.Failure == nil || !s.Failure.KeepsLock) }

func owing(s *store.State) bool { return s.Drained || owesUnlock(s) || len(s.OwedRestarts) > 0 }

// payDebts puts the node back in service, and then gives up its slot.
func (r *runner) payDebts() error {
	if r.Node == nil || !r.live() {
		return nil
	}
	if r.state.Drained {
		r.announce(plan.Action{Phase: plan.PhaseFinish, Type: policy.Uncordon})
		if err := r.Node.Undrain(r.ctx); err != nil {
			return fmt.Errorf("cannot uncordon the host: %w", err)
		}
		r.state.Drained = false
		if err := r.save(); err != nil {
			return err
		}
	}
	if owesUnlock(r.state) {
		if err := r.Node.Unlock(r.ctx); err != nil {
			return fmt.Errorf("cannot give up the lock: %w", err)
		}
		r.state.Locked = false
	}
	return r.save()
}
