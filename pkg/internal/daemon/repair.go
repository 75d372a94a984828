package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"github.com/mcagent/mcagent/pkg/internal/daemon/settings"
	"github.com/mcagent/mcagent/pkg/internal/executor"
	"github.com/mcagent/mcagent/pkg/policy"
)

const (
	// repairWish is Opened.Wish while the daemon repairs.
	repairWish = "repair"
	// truce is how long a repair that drained or rebooted is remembered.
	truce = 24 * time.Hour
	// maxPlanned bounds the repairs that are planned one by one.
	maxPlanned = 32
)

// fight counts the recent repairs of one thing.
type fight struct {
	Count      int       `json:"count"`
	Next       time.Time `json:"next"`
	Disruptive bool      `json:"disruptive,omitempty"`
	// Error is why the last repair failed, if it did.
	Error string `json:"error,omitempty"`
}

// over reports whether the thing has been left alone long enough to start afresh.
func (f fight) over(now time.Time, r settings.Retry) bool {
	quiet := r.Max
	if f.Disruptive {
		quiet = max(quiet, truce)
	}
	return now.After(f.Next.Add(quiet)) || f.Next.After(now.Add(r.Max))
}

// lost reports whether repairs have drained or rebooted the host often enough.
func (f fight) lost(r settings.Retry) bool { return f.Disruptive && f.Count >= r.DisruptiveTries }

// repairing reports whether the open update is a repair.
func (l *loop) repairing() bool {
	u := l.status.Update
	return u != nil && l.Opened == opened{repairWish, u.Digest} && u.Generation == l.status.Generation
}

// repair undoes the drift that the policy says to. What needs no drain goes
// first and at once; the rest waits until the host has its target.
func (l *loop) repair(ctx context.Context) {
	d, now := &l.drift, l.now()
	due := l.dueRepairs()
	u := l.status.Update
	if l.status.Held || l.want.Release != "" || u != nil && (!l.ours() || u.Written || l.status.Drained && !l.repairing()) {
		return
	}
	if now.Before(d.rest) {
		d.repairAt = d.rest
		return
	}
	// A plan for the host's own generation cannot be made while a newer one is open.
	unknown := slices.ContainsFunc(due, func(c policy.Change) bool { _, ok := d.disruptive[driftKey(c)]; return !ok })
	if unknown && !l.makeWay(ctx) {
		return
	}
	l.weigh(ctx, due)
	light := slices.DeleteFunc(slices.Clone(due), func(c policy.Change) bool { return d.disruptive[driftKey(c)] })
	switch {
	case len(light) > 0:
		if l.makeWay(ctx) {
			l.runRepair(ctx, light, false)
			l.changed.Notify() // for the rest
		}
	case len(due) > 0 && (!l.want.active() || l.reached()) && (l.status.Update == nil || l.repairing()):
		l.runRepair(ctx, due, true)
	case l.repairing():
		l.cancel(ctx)
	}
}

func (l *loop) dueRepairs() (due []policy.Change) {
	d, r, now := &l.drift, l.settings.Load().Retry, l.now()
	d.repairAt = time.Time{}
	maps.DeleteFunc(l.Fights, func(_ string, f fight) bool { return f.over(now, r) })
	for _, c := range d.changes {
		switch f := l.Fights[driftKey(c)]; {
		case l.driftMode(d.policy, c) != policy.DriftRepair || f.lost(r):
		case !now.Before(f.Next):
			due = append(due, c)
		case d.repairAt.IsZero() || f.Next.Before(d.repairAt):
			d.repairAt = f.Next
		}
	}
	return due
}

// makeWay drops an update that is only waiting. The next attempt opens it again.
func (l *loop) makeWay(ctx context.Context) bool {
	if l.status.Update == nil {
		return true
	}
	l.rest = time.Time{}
	return l.cancel(ctx)
}

// weigh finds out which repairs would drain or reboot.
func (l *loop) weigh(ctx context.Context, changes []policy.Change) {
	d := &l.drift
	changes = slices.DeleteFunc(slices.Clone(changes), func(c policy.Change) bool { _, ok := d.disruptive[driftKey(c)]; return ok })
	if len(changes) == 0 {
		return
	}
	disruptive := func(some []policy.Change) bool {
		t, err := l.repairTarget(some)
		if err != nil {
			return false // the repair itself reports it
		}
		p, err := l.engine.Plan(ctx, t)
		return err == nil && p.Plan.Disruption >= policy.DisruptionDrain
	}
	if d.disruptive == nil {
		d.disruptive = map[string]bool{}
	}
	some := disruptive(changes)
	for i, c := range changes {
		d.disruptive[driftKey(c)] = some && (len(changes) == 1 || len(changes) > maxPlanned || disruptive(changes[i:i+1]))
	}
}

func (l *loop) repairTarget(changes []policy.Change) (executor.Target, error) {
	picked := changing(changes)
	return l.engine.RepairTarget(func(c policy.Change) bool { return picked[driftKey(c)] })
}

func (l *loop) runRepair(ctx context.Context, changes []policy.Change, disruptive bool) {
	d, s := &l.drift, l.settings.Load()
	l.heavy, d.waiting = true, ""
	// The fight is on disk before the repair, which may reboot.
	fights := l.Fights
	if l.Fights = maps.Clone(fights); fights == nil {
		l.Fights = map[string]fight{}
	}
	for _, c := range changes {
		n := l.Fights[driftKey(c)].Count + 1
		l.Fights[driftKey(c)] = fight{Count: n, Next: l.now().Add(delay(s.Retry, n, l.chance())), Disruptive: disruptive}
	}
	var out executor.Outcome
	t, err := l.repairTarget(changes)
	if err == nil {
		l.Opened = opened{repairWish, t.Config.Digest()}
		err = l.save()
	}
	if err == nil {
		out, err = l.engine.Run(ctx, t, l.runOptions())
	}
	l.readStatus()
	d.stale()
	u := l.status.Update
	switch {
	case stopped(ctx, out):
		if u == nil || !u.Written {
			l.Fights = fights
		}
		return
	case errors.Is(err, executor.ErrLocked) || err == nil && u != nil && !u.Written:
		l.Fights, d.waiting, d.rest = fights, cmp.Or(out.Reason, executor.ErrLocked.Error()), l.now().Add(s.Recheck)
		if l.node.opens.After(l.now()) && !l.status.Drained {
			d.rest = l.node.opens
		}
		d.repairAt = d.rest
		return
	case err != nil:
		klog.ErrorS(err, "The repair failed")
		for _, c := range changes {
			f := l.Fights[driftKey(c)]
			f.Error = err.Error()
			l.Fights[driftKey(c)] = f
		}
		l.countFailure()
	case u != nil:
		l.Waiting, l.rest = cmp.Or(out.Reason, string(out.Result)), l.now().Add(s.Recheck)
		fallthrough
	default:
		l.metrics.repairs.Add(float64(len(changes)))
		klog.InfoS("Repaired drift", "changes", len(changes), "first", changes[0].Name)
	}
	if disruptive {
		l.WindowLifted = false
	}
	l.checkDrift(ctx)
	l.dueRepairs()
}

// repairWaitsFor says why a change is not repaired yet.
func (l *loop) repairWaitsFor(c policy.Change) string {
	f, fought := l.Fights[driftKey(c)]
	switch {
	case l.ObserveOnly || l.status.Held:
		return "the daemon is not acting"
	case f.lost(l.settings.Load().Retry):
		return fmt.Sprintf("%d repairs have drained or rebooted the host; `mcagent retry` allows more", f.Count)
	case f.Error != "":
		return fmt.Sprintf("the next try is at %s, after: %s", stamp(f.Next), f.Error)
	case fought && l.now().Before(f.Next):
		return fmt.Sprintf("changed again after %d repair(s); the next is at %s", f.Count, stamp(f.Next))
	case l.repairing():
		return l.drift.waiting
	case l.Pending:
		return "the update goes first"
	}
	return ""
}
