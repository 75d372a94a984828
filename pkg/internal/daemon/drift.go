package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/klog/v2"

	"github.com/mcagent/mcagent/pkg/internal/daemon/watch"
	"github.com/mcagent/mcagent/pkg/internal/executor"
	"github.com/mcagent/mcagent/pkg/policy"
)

const (
	// A check follows a quiet driftSettle, or driftLimit of changes without a pause.
	driftSettle = 50 * time.Millisecond
	driftLimit  = 500 * time.Millisecond
	// maxListed bounds the drift that the status names.
	maxListed = 20
	unitDir   = "/etc/systemd/system"
)

// driftState is the result of the last check.
type driftState struct {
	// watcher is nil where nothing is watched.
	watcher *watch.Watcher
	watched watch.Paths
	// next is when the next check is due, and repairAt the next repair that was put off.
	next, repairAt time.Time
	changes        []policy.Change
	policy         *policy.Policy
	// disruptive remembers, by driftKey, whether a repair would drain or reboot.
	disruptive map[string]bool
	// excused lists the drift that blocks nothing, as the target declares it.
	excused []string
	// waiting is what the open repair waits for, and rest when it is next taken up.
	waiting string
	rest    time.Time
}

func (d *driftState) stale() { d.next, d.rest = time.Time{}, time.Time{} }

func driftKey(c policy.Change) string { return string(c.Kind) + " " + c.Name }

// checkDrift compares the host with its own generation, if that is due. It never
// runs during one of the daemon's updates, whose writes are therefore no drift.
func (l *loop) checkDrift(ctx context.Context) {
	d, s, now := &l.drift, l.settings.Load(), l.now()
	if now.Before(d.next) && !d.next.After(now.Add(s.Drift.Interval)) {
		return
	}
	l.heavy = true
	if l.ObserveOnly {
		l.verified = false
	}
	before := l.status
	found, err := l.findDrift(ctx)
	d.next = now.Add(s.Drift.Interval)
	if l.readStatus(); written(before) != written(l.status) {
		return // a command wrote meanwhile, so the result means nothing
	}
	switch {
	case errors.Is(err, executor.ErrUnmanaged), errors.Is(err, executor.ErrUnfinished):
		found, err = &executor.Drift{}, nil
	case err != nil:
		found, d.next = &executor.Drift{Changes: d.changes, Policy: d.policy}, now.Add(min(s.Recheck, s.Drift.Interval))
	}
	l.warn("drift", err)
	for _, c := range found.Changes {
		if !slices.ContainsFunc(d.changes, func(old policy.Change) bool { return driftKey(old) == driftKey(c) }) && len(found.Changes) <= maxListed {
			klog.InfoS("Found drift", "kind", c.Kind, "name", c.Name, "details", strings.Join(c.Details, ", "))
		}
	}
	if len(found.Changes) != len(d.changes) {
		klog.InfoS("The amount of drift has changed", "changes", len(found.Changes))
	}
	if len(found.Changes) == 0 || found.Generation != before.Generation {
		d.disruptive = nil
	}
	d.changes, d.policy, d.excused = found.Changes, found.Policy, nil
}

// findDrift looks again after it has begun to watch new paths, so that no change falls between.
func (l *loop) findDrift(ctx context.Context) (*executor.Drift, error) {
	d := &l.drift
	found, err := l.engine.Drift(ctx)
	var paths watch.Paths
	switch {
	case d.watcher == nil:
		return found, err
	case err == nil:
		paths = watch.Paths{Nodes: found.Paths, Inputs: l.unitDirs()}
	case !errors.Is(err, executor.ErrUnmanaged):
		return found, err
	}
	if slices.Equal(paths.Nodes, d.watched.Nodes) && slices.Equal(paths.Inputs, d.watched.Inputs) {
		return found, err
	}
	d.watched = paths
	l.warn("watch", d.watcher.Set(paths))
	return l.engine.Drift(ctx)
}

// unitDirs are where a link that enables or masks a unit can appear.
func (l *loop) unitDirs() []string {
	dirs := []string{unitDir}
	walk(l.engine.Host(), unitDir, func(p, _ string, entry fs.DirEntry) {
		if ext := path.Ext(p); entry.IsDir() && (ext == ".wants" || ext == ".requires" || ext == ".upholds") {
			dirs = append(dirs, p)
		}
	})
	return dirs
}

func (l *loop) driftMode(p *policy.Policy, c policy.Change) policy.DriftMode {
	return cmp.Or(p.Drift(c), l.settings.Load().Drift.Default)
}

// blocked reports whether drift keeps a target from being applied. The target's
// policy decides, and drift that the target declares as it is blocks nothing:
// otherwise no edit could end a block.
func (l *loop) blocked(ctx context.Context, t executor.Target) bool {
	d := &l.drift
	if u := l.status.Update; t.Force || u != nil && u.Written || t.Config.Digest() == l.status.Digest {
		return false
	}
	blocks := func(c policy.Change) bool { return l.driftMode(t.Policy, c) == policy.DriftBlock }
	if !slices.ContainsFunc(d.changes, blocks) {
		return false
	}
	t.LeaveDrift = func(policy.Change) bool { return false }
	p, err := l.engine.Plan(ctx, t)
	if err != nil {
		return false // the executor refuses it for the same reason, and records that
	}
	differs := changing(p.Plan.Changes)
	d.excused = nil
	for _, c := range d.changes {
		if !differs[driftKey(c)] {
			d.excused = append(d.excused, driftKey(c))
		} else if blocks(c) {
			l.Waiting = blockedBy(c)
			return true
		}
	}
	return false
}

func blockedBy(c policy.Change) string {
	return fmt.Sprintf("%s %s was changed by hand, which blocks updates: undo that, or declare it in the config", c.Kind, c.Name)
}

// changing gives the keys of the changes that write something.
func changing(changes []policy.Change) map[string]bool {
	keys := map[string]bool{}
	for _, c := range changes {
		keys[driftKey(c)] = !c.Inert()
	}
	return keys
}

// noteDrift puts the last check into the notes.
func (l *loop) noteDrift() {
	d := &l.drift
	l.Drifted, l.Drift, l.Blocked = len(d.changes), nil, ""
	for _, c := range d.changes {
		row := Drifted{Kind: c.Kind, Name: c.Name, Details: c.Details, Mode: l.driftMode(d.policy, c)}
		if row.Mode == policy.DriftBlock && l.Blocked == "" && !slices.Contains(d.excused, driftKey(c)) {
			l.Blocked = blockedBy(c)
		}
		if len(l.Drift) == maxListed {
			continue
		}
		if row.Mode == policy.DriftRepair {
			row.Waiting = l.repairWaitsFor(c)
		}
		l.Drift = append(l.Drift, row)
	}
	if l.Waiting == l.Blocked {
		l.Waiting = ""
	}
}
