package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

// bootTimeout bounds the wait for a boot to finish. One slow job is no reason to roll back.
const bootTimeout = 3 * time.Minute

func (r *runner) verify() error {
	t := r.txn
	if !t.Verified {
		if err := r.verifyHost(); err != nil {
			return err
		}
		t.Verified = true
	}
	if t.Reverting {
		return nil
	}
	if t.NodeChecks && r.live() {
		if err := r.verifyNode(); err != nil {
			return err
		}
	}
	if t.Trial == 0 {
		t.Deadline = nil
		return nil
	}
	if !t.OnTrial {
		t.OnTrial, t.Deadline = true, r.clock().after(t.Trial)
	}
	return &pause{OnTrial, "`mcagent confirm`, or else the trial's end"}
}

// verifyHost looks at what the update changed: the disk, the boot and the services.
func (r *runner) verifyHost() error {
	t := r.txn
	r.say(Began, "")
	if r.live() && t.Booted {
		if err := r.verifyBoot(); err != nil {
			return err
		}
	}
	paths, err := r.host.Differing(r.prog.side(t))
	if err != nil {
		return err
	} else if len(paths) > 0 {
		return fmt.Errorf("cannot verify %s: something else changed it after it was written", some(paths))
	}
	checks := r.prog.checks(t)
	if !r.live() || len(checks) == 0 {
		return nil
	}
	if err := r.save(); err != nil {
		return err
	}
	failed, err := r.runChecks(checks)
	halts := func(a plan.Action) bool {
		return a.Unit != "" && a.Unit == failed.Unit && a.OnFailure == policy.FailHalt
	}
	if err != nil && (r.prog.HaltOnFailure && failed.Unit == "" || slices.ContainsFunc(r.actions(), halts)) {
		return standstill{err}
	}
	return err
}

func (r *runner) verifyBoot() error {
	t := r.txn
	if err := r.mendAfterBoot(); err != nil {
		return err
	}
	if err := r.awaitBoot(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.ctx, askTimeout)
	defer cancel()
	if state, _ := r.System.SystemState(ctx); state == "maintenance" {
		return errors.New("the host has booted into emergency mode")
	}
	switch {
	case len(t.OS) == 0:
		return nil
	case r.Boot == nil:
		return errNoBackend
	case t.Reverting:
		return r.Boot.Verify(r.ctx, t.OS[0], true)
	}
	return r.Boot.Verify(r.ctx, t.OS[len(t.OS)-1], false)
}

// awaitBoot lets the host start up, since until then nothing can be told of its services.
func (r *runner) awaitBoot() error {
	if !r.live() || r.awaited == r.bootID {
		return nil
	}
	for start := r.now(); r.now().Sub(start) < bootTimeout; {
		ctx, cancel := context.WithTimeout(r.ctx, askTimeout)
		state, err := r.System.SystemState(ctx)
		cancel()
		if err == nil && state != "initializing" && state != "starting" {
			break
		}
		if err := r.pause(r.ctx, 250*time.Millisecond); err != nil {
			return err
		}
	}
	r.awaited = r.bootID
	return nil
}

// verifyNode asks the check that only the agent can run.
func (r *runner) verifyNode() error {
	t := r.txn
	if r.Health == nil {
		return r.awaitAgent("to check the node")
	}
	if t.Deadline == nil {
		t.Deadline = r.clock().after(t.Patience)
	}
	for {
		// The deadline is on disk before each look, since the agent may not outlive it.
		if err := r.save(); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(r.ctx, min(max(r.clock().until(t.Deadline), time.Second), askTimeout))
		unhealthy := r.Health(ctx, t.ActivatedAt)
		cancel()
		switch {
		case unhealthy == nil:
			t.NodeChecks = false
			return nil
		case r.overdue():
			return fmt.Errorf("the node did not become healthy within %s: %w", t.Patience, unhealthy)
		}
		if waiting := "the node to become healthy: " + unhealthy.Error(); waiting != t.Waiting {
			t.Waiting = waiting
			r.say(Note, "waiting for "+waiting)
		}
		if err := errors.Join(r.wanted(), r.pause(r.ctx, 500*time.Millisecond)); err != nil {
			return err
		}
	}
}
