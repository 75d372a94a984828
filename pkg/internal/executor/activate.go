package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

const (
	actionTimeout = 5 * time.Minute
	// askTimeout bounds a question to systemd, which answers none while it reloads.
	askTimeout = 2 * time.Minute
)

func timedOut(d time.Duration) error { return fmt.Errorf("it did not end within %s", d) }

func (r *runner) activate() error {
	t, actions := r.txn, inPhase(r.actions(), plan.PhaseActivate)
	if !r.live() {
		if len(actions) > 0 {
			r.say(Began, "")
		}
		r.skip(actions)
		return nil
	}
	if len(actions) > 0 {
		r.advance(actions, t.Done)
		if t.Waiting == "" {
			r.say(Began, "")
		}
	}
	if err := r.runActions(actions); err != nil {
		return err
	}
	if t.Fallback || has(actions, policy.Reboot) {
		return r.reboot()
	}
	t.Activated, t.ActivatedAt = t.Activated || !t.Reverting, r.clock().wall
	return nil
}

// advance notes how many actions are done, and whether a boot would do for the rest.
func (r *runner) advance(actions []plan.Action, done int) {
	r.txn.Done = done
	r.txn.Ready = !slices.ContainsFunc(actions[done:], func(a plan.Action) bool { return a.Lasting })
}

// runActions stops at a failure on the way forward. On the way back it does all it can.
func (r *runner) runActions(actions []plan.Action) error {
	t := r.txn
	var failures []error
	for i := t.Done; i < len(actions) && actions[i].Type != policy.Reboot; i++ {
		a := actions[i]
		if t.Fallback && !a.Lasting {
			continue
		}
		t.Activated = t.Activated || !t.Reverting && !a.Lasting
		if err := cmp.Or(r.save(), r.ctx.Err()); err != nil {
			return err
		}
		switch err := r.act(a); {
		case err == nil:
		case r.stopping():
			return interruption{errStopping}
		case t.Reverting && a.Unit != "" && !slices.Contains(t.WasActive, a.Unit):
			r.say(Warning, err.Error()+" (it did not run before the update either)")
		case a.OnFailure == policy.FailReboot && !a.Lasting:
			r.say(Warning, err.Error()+"; falling back to a reboot")
			t.Fallback, t.Cause = true, cmp.Or(t.Cause, err.Error())
		case t.Reverting:
			failures = append(failures, err)
		case a.OnFailure == policy.FailHalt:
			return standstill{err}
		default:
			return err
		}
		if len(failures) == 0 {
			r.advance(actions, i+1)
		}
	}
	return errors.Join(failures...)
}

// act runs one action to its end, even if the caller wants to stop.
func (r *runner) act(a plan.Action) error {
	if !r.live() {
		r.skip([]plan.Action{a})
		return nil
	}
	limit := cmp.Or(a.Timeout, actionTimeout)
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(r.ctx), limit, timedOut(limit))
	defer cancel()
	var err error
	switch a.Type {
	case policy.DaemonReload:
		r.announce(a)
		err = r.System.DaemonReload(ctx)
	case policy.Run:
		r.announce(a)
		if err = r.withOutput(r.System.Run(ctx, a.Command...)); a.Lasting {
			r.System.Sync()
		}
	default:
		err = r.runJob(ctx, a)
	}
	if err != nil {
		return fmt.Errorf("cannot %s: %w", describe(a), err)
	}
	return nil
}

func (r *runner) runJob(ctx context.Context, a plan.Action) error {
	job := host.Job(a.Type)
	if a.IfActive || a.Type == policy.Reload {
		status, err := r.System.Unit(ctx, a.Unit)
		switch was := slices.Contains(r.txn.WasActive, a.Unit); {
		case err != nil:
			return err
		case a.IfActive && !was && !status.Running():
			r.skipped(a, "it is not running")
			return nil
		case was && status.Active != "active" && job == host.Reload:
			// It has died on the other side's files, and only a start brings it back.
			job = host.Restart
		}
	}
	r.announce(a)
	err := r.System.RunJob(ctx, job, a.Unit)
	if errors.Is(err, host.ErrDisconnected) {
		err = r.System.RunJob(ctx, job, a.Unit)
	}
	return err
}

func (r *runner) reboot() error {
	t := r.txn
	t.RebootOwed, t.Ready = true, true
	if !t.Consent {
		if t.Trial > 0 && t.Deadline == nil && !t.Reverting {
			t.Deadline = r.clock().after(t.Trial)
		}
		return &pause{RebootPending, "a reboot; any boot will do, or run `mcagent resume --reboot`"}
	}
	if err := r.wanted(); err != nil {
		return err
	}
	if err := r.clearForReboot(); err != nil {
		return err
	}
	t.Disrupted, t.Waiting = true, ""
	if err := r.save(); err != nil {
		return err
	}
	r.announce(plan.Action{Phase: plan.PhaseActivate, Type: policy.Reboot})
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.ctx), askTimeout)
	defer cancel()
	if err := r.System.Reboot(ctx); err != nil && !r.stopping() {
		return fmt.Errorf("cannot reboot: %w", err)
	}
	return &pause{Rebooting, "the reboot"}
}

func (r *runner) activeUnits() ([]string, error) {
	ctx, cancel := context.WithTimeout(r.ctx, askTimeout)
	defer cancel()
	return r.System.ActiveUnits(ctx)
}

func describe(a plan.Action) string {
	return strings.TrimSpace(string(a.Type) + " " + a.Unit + strings.Join(a.Command, " "))
}

func (r *runner) announce(a plan.Action) {
	event := r.event(Acting, describe(a))
	event.Action = &a
	r.emit(event)
}

func (r *runner) skipped(a plan.Action, why string) {
	event := r.event(Skipped, describe(a)+": "+why)
	event.Action = &a
	r.emit(event)
}

func (r *runner) skip(actions []plan.Action) {
	for _, a := range actions {
		r.skipped(a, "this is an offline tree")
	}
}
