package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/reach"
	"github.com/mcagent/mcagent/pkg/internal/store"
)

// Prober tells whether a host can be reached. reach.Prober is the real one.
type Prober interface {
	Before(ctx context.Context, u reach.Update, following string, earlier *store.Reachable) *store.Reachable
	CheckHost(ctx context.Context, before store.Reachable) error
	CheckSource(ctx context.Context, source store.Source) error
}

const (
	// reachTimeout is how long the network has to come back after actions, and
	// bootReachTimeout after a boot.
	reachTimeout     = 30 * time.Second
	bootReachTimeout = 2 * time.Minute
	// networkDelay lets a change take effect that its command does not wait for.
	networkDelay = 2 * time.Second
	// maxOutages ends the doubt about a source that is down each time that one target is tried.
	maxOutages = 3
)

func (r *runner) reachUpdate() reach.Update {
	return reach.Update{Paths: r.prog.Work.Paths, Actions: r.prog.Actions}
}

// recordReachable comes before the update's first write.
func (r *runner) recordReachable() error {
	if r.Prober != nil {
		r.txn.Reachable = r.Prober.Before(r.ctx, r.reachUpdate(), r.state.Following, r.txn.Reachable)
	}
	return r.ctx.Err() // Probes that were cut short say nothing.
}

// verifyReachable fails an update that has cut the host off, unless it was applied with --try.
func (r *runner) verifyReachable() error {
	t := r.txn
	if t.Reachable == nil || r.Prober == nil {
		return nil
	} else if t.Reverting {
		return r.judgeSource()
	}
	if !t.Booted && r.reachUpdate().AffectsAccess() {
		if err := r.sleep(r.ctx, networkDelay); err != nil {
			return err
		}
	}
	deadline := r.clock().After(reachTimeout)
	if t.NodeChecks {
		// The API server may be on this very node, and needs as long as the node does.
		t.StartDeadline(r.clock(), t.AgentTimeout)
		deadline = t.Deadline
	} else if t.Booted {
		deadline = r.clock().After(bootReachTimeout)
	}
	for first := true; ; first = false {
		var lost error
		if source := t.Reachable.Source; source != nil {
			if lost = r.Prober.CheckSource(r.ctx, *source); errors.Is(lost, reach.ErrNeedsAgent) {
				return r.awaitAgent("to connect to its source")
			}
			// The check of the node, which comes next, fails too if the source goes down.
			t.Reachable.SourceInDoubt = source.Remote && (lost != nil || t.NodeChecks)
		}
		if lost == nil {
			lost = r.Prober.CheckHost(r.ctx, *t.Reachable)
		}
		switch {
		case lost == nil:
			return nil
		case t.MayCutOff:
			r.report(Warning, "confirm only if this is meant: "+lost.Error())
			return nil
		case r.clock().Until(deadline) <= 0:
			return fmt.Errorf("it cuts the host off: %w (to mean it, use --try and confirm)", lost)
		case first:
			r.report(Note, "waiting for the host to be reachable: "+lost.Error())
		}
		if err := cmp.Or(r.save(), r.checkStillWanted(), r.sleep(r.ctx, time.Second)); err != nil {
			return err
		}
	}
}

// judgeSource finds out, on the old config, whether it was the source that failed and not the update.
func (r *runner) judgeSource() error {
	t, patience := r.txn, reachTimeout/3
	if !t.Reachable.SourceInDoubt || t.Aborted || t.MayCutOff {
		return nil
	} else if t.Booted {
		patience = bootReachTimeout
	}
	for deadline := r.clock().After(patience); ; {
		err := r.Prober.CheckSource(r.ctx, *t.Reachable.Source)
		if err == nil || errors.Is(err, reach.ErrNeedsAgent) || r.clock().Until(deadline) <= 0 {
			t.Reachable.SourceDown = err != nil && !errors.Is(err, reach.ErrNeedsAgent)
			return r.ctx.Err()
		}
		if err := r.sleep(r.ctx, time.Second); err != nil {
			return err
		}
	}
}

const sourceIsDown = "its source, which does not answer on the old config either"

// recordOutage reports whether the rollback that is ending was the source's fault, and records that.
func (r *runner) recordOutage() bool {
	t, times := r.txn, 1
	if last := r.state.Outage; last != nil && last.Digest == t.Target.Digest {
		times += last.Times
	}
	if t.Reachable == nil || !t.Reachable.SourceDown || times > maxOutages {
		return false
	}
	r.state.Outage = &store.Outage{Digest: t.Target.Digest, Source: *t.Reachable.Source, Times: times}
	return true
}

// outageGoesOn keeps a daemon from trying a target again while its source is down,
// since the check that the target has yet to pass would be skipped.
func (r *runner) outageGoesOn(p *Proposal) bool {
	last := r.state.Outage
	return last != nil && r.Prober != nil && !isLocal(p.source) && last.Digest == p.mark().Digest && r.Prober.CheckSource(r.ctx, last.Source) != nil
}

// restartStrayAgent ends a rollback. An agent that a crash or a boot has started since the
// update began has the flags and settings that were just taken back.
func (r *runner) restartStrayAgent() {
	before := r.txn.Reachable
	if before == nil || before.AgentRun == 0 || before.Source == nil || before.Source.Unit == "" || r.txn.Booted {
		return
	}
	unit := before.Source.Unit
	if s, err := r.System.Unit(r.ctx, unit); err == nil && s.Run != 0 && s.Run != before.AgentRun && !slices.Contains(r.state.PendingRestarts, unit) {
		r.state.PendingRestarts = append(r.state.PendingRestarts, unit)
	}
}
