package executor

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
)

// runner is one visit to the state, with the lock held.
type runner struct {
	*Engine
	ctx  context.Context // A runner lives for one call.
	opts Options

	state *store.State
	// txn is state.Open, and prog its program.
	txn  *store.Transaction
	prog *program
	// saved is the digest of the state as it is on disk.
	saved  string
	bootID string

	// changed says that this visit has saved the state.
	changed bool
	// guard is set in the guard, which owns nothing and has no Node.
	guard bool
	// fresh says that the host was just seen to be as the plan assumes.
	fresh bool
	// admitted says that the Node has given its permit and its lock in this visit.
	admitted bool
}

func (e *Engine) newRunner(ctx context.Context, opts Options) (*runner, error) {
	s, err := e.store.Load()
	if err != nil {
		return nil, err
	}
	now, err := e.moment()
	if err != nil {
		return nil, err
	}
	r := &runner{Engine: e, ctx: ctx, opts: opts, state: s, txn: s.Open, saved: digestOf(s), bootID: now.bootID}
	if r.txn == nil {
		return r, nil
	}
	if r.prog, err = e.readProgram(r.txn); err != nil {
		return nil, err
	}
	if e.live() && r.txn.BootID != now.bootID {
		noticeBoot(r.txn, now)
	}
	return r, r.save()
}

// pause ends a visit with the update still open, and is no failure.
type pause struct {
	result Result
	reason string
}

func (p *pause) Error() string { return p.reason }

// interruption ends a visit without a verdict on the update.
type interruption struct{ error }

func (i interruption) Unwrap() error { return i.error }

// standstill is a failure after which the policy wants the host left as it is.
type standstill struct{ error }

func (s standstill) Unwrap() error { return s.error }

var errStopping = errors.New("the host is shutting down")

func (r *runner) save() error {
	digest := digestOf(r.state)
	if digest == r.saved {
		return nil
	}
	if err := r.store.Save(r.state); err != nil {
		return interruption{err}
	}
	r.saved, r.changed = digest, true
	return nil
}

// begin journals a phase that has work to do. One that has none is passed in memory alone.
func (r *runner) begin() error {
	if err := r.save(); err != nil {
		return err
	}
	r.say(Began, "")
	return nil
}

func (r *runner) say(kind EventKind, text string) { r.emit(r.event(kind, text)) }

func (r *runner) event(kind EventKind, text string) Event {
	if t := r.txn; t != nil {
		return Event{Kind: kind, Generation: t.Target.Number, Phase: t.Phase, Reverting: t.Reverting, Text: text}
	}
	return Event{Kind: kind, Generation: outcomeAt(r.state).Generation, Phase: plan.PhaseFinish, Text: text}
}

func (r *runner) actions() []plan.Action { return r.prog.actions(r.txn) }

// stopping reports whether the host is on its way down, when anything may fail.
func (r *runner) stopping() bool {
	if !r.live() {
		return false
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.ctx), askTimeout)
	defer cancel()
	state, _ := r.System.SystemState(ctx)
	return state == "stopping"
}

// resume takes the open transaction up where the journal has it.
func (r *runner) resume() (Outcome, error) {
	t := r.txn
	switch {
	case r.stopping() && t != nil && t.RebootOwed:
		return r.outcome(Rebooting, "the reboot"), nil
	case r.stopping():
		return Outcome{}, errStopping
	case t == nil:
		return r.conclude(outcomeAt(r.state), nil)
	}
	if t.Halted && !t.Reverting {
		t.Cause = ""
	}
	t.Halted, t.Consent = false, t.Consent || r.opts.Reboot
	if early(t) {
		t.Phase = plan.PhaseWait
	}
	if !r.guard {
		r.own()
		if err := r.arm(); err != nil {
			r.say(Warning, err.Error())
		}
	}
	if err := r.giveUp(); err != nil {
		return Outcome{}, err
	}
	return r.drive()
}

// own makes this process the one that the guard watches.
func (r *runner) own() {
	if r.live() {
		r.txn.Owner = store.Owner{BootID: r.bootID, PID: os.Getpid(), Start: r.System.ProcessStart(os.Getpid())}
		r.txn.NodeDrains = r.txn.NodeDrains || r.Node != nil
	}
}

// drive runs phases until the transaction has ended or must wait.
func (r *runner) drive() (Outcome, error) {
	for {
		t := r.txn
		err := r.step()
		if err == nil && t.Phase == plan.PhaseFinish {
			return r.end()
		}
		if err == nil {
			t.Phase, t.Waiting = next[t.Phase], ""
			continue
		}
		var wait *pause
		switch {
		case errors.As(err, &wait):
			return r.park(wait)
		case errors.Is(err, ErrSuperseded):
			return r.park(&pause{Superseded, ErrSuperseded.Error()})
		case errors.As(err, &interruption{}):
			return Outcome{}, err
		case r.ctx.Err() != nil:
			return Outcome{}, context.Cause(r.ctx)
		case r.stopping():
			return Outcome{}, errStopping
		case errors.Is(err, ErrStale):
			return r.dropStale(err)
		case !t.Written:
			return r.refuse(t.Target, err)
		case t.Reverting || errors.As(err, &standstill{}):
			return r.halt(err)
		}
		if err := r.revert(err); err != nil {
			return Outcome{}, err
		}
	}
}

var next = map[plan.Phase]plan.Phase{
	plan.PhaseWait: plan.PhaseDrain, plan.PhaseDrain: plan.PhaseWrite, plan.PhaseWrite: plan.PhaseOS,
	plan.PhaseOS: plan.PhaseActivate, plan.PhaseActivate: plan.PhaseVerify, plan.PhaseVerify: plan.PhaseFinish,
}

func (r *runner) step() error {
	if err := r.ctx.Err(); err != nil {
		return err
	}
	switch r.txn.Phase {
	case plan.PhaseWait:
		return r.wait()
	case plan.PhaseDrain:
		return r.drain()
	case plan.PhaseWrite:
		return r.write()
	case plan.PhaseOS:
		return r.changeOS()
	case plan.PhaseActivate:
		return r.activate()
	case plan.PhaseVerify:
		return r.verify()
	case plan.PhaseFinish:
		return r.commitOS()
	case plan.PhasePrepare:
	}
	return interruption{fmt.Errorf("cannot go on: the journal names the phase %q: %w", r.txn.Phase, store.ErrDamaged)}
}

func (r *runner) outcome(result Result, reason string) Outcome {
	t := r.txn
	return Outcome{Result: result, Generation: t.Target.Number, Reason: reason, Cause: t.Cause, Reverting: t.Reverting}
}

func (r *runner) park(p *pause) (Outcome, error) {
	// A reboot that was asked for is not waited for: if it does not come, the guard asks again.
	if r.txn.Waiting = p.reason; p.result == Rebooting {
		return r.outcome(p.result, p.reason), nil
	}
	return r.outcome(p.result, p.reason), r.save()
}

// wanted gives ErrSuperseded if the caller has a newer target that can take over.
func (r *runner) wanted() error {
	if r.opts.StillWanted != nil && !r.txn.Reverting && yields(r.txn) && !r.opts.StillWanted(r.ctx) {
		return ErrSuperseded
	}
	return nil
}
