package executor

import (
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/mcagent/mcagent/pkg/internal/executor/planning"
	"github.com/mcagent/mcagent/pkg/internal/executor/program"
	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

// An update that changes mounts writes below their points in two steps of its own:
// before the change on the file systems that go out of sight, and after it on those
// that come. A kill or a boot may leave the mounts either way, so each step looks first.

// misplacedMount gives a point that lacks the file system which the transaction arrives at, or else leaves.
func (r *runner) misplacedMount(arriving bool) (*plan.Mount, error) {
	for _, m := range r.prog.Mounts.WithFiles() {
		if mounted, err := r.System.Mounted(m.Point); err != nil || !program.InPlace(m, r.txn, arriving, mounted) {
			return &m, err
		}
	}
	return nil, nil
}

// leaveMounts takes our files off the file systems that go out of sight. It comes before
// anything that changes a mount, so if one has changed, an earlier run has done this.
func (r *runner) leaveMounts() error {
	work := r.prog.Mounts.Leaving(r.txn)
	if work.Empty() || !r.live() {
		return nil
	}
	changed, err := r.misplacedMount(false)
	if err == nil && changed == nil {
		err = r.writeTree(work)
	}
	if err != nil && r.txn.Reverting {
		r.noteInCause("the rollback left files on a file system that it takes away: " + err.Error())
		return nil
	}
	return err
}

// writeOnMounts writes our files onto the file systems that have come, once. Unless
// they are due, it does nothing while one is missing.
func (r *runner) writeOnMounts(due bool) error {
	t, mounts := r.txn, &r.prog.Mounts
	if !r.live() || r.wroteOnMounts[t.Reverting] || mounts.Arriving(t).Empty() && (t.Reverting || !mounts.HasPaths()) {
		return nil
	}
	switch m, err := r.misplacedMount(true); {
	case err != nil || m != nil && !due:
		return err
	case m != nil:
		return fmt.Errorf("cannot write the files below %s: the file system that they belong on is not there; see journalctl -u %s", m.Point, m.Unit)
	}
	if !t.Reverting && mounts.New == nil {
		if err := r.planOnMounts(); err != nil {
			return fmt.Errorf("cannot write the files below %s: %w", mounts.WithFiles()[0].Point, err)
		}
	}
	err := r.writeTree(mounts.Arriving(t))
	r.wroteOnMounts[t.Reverting] = err == nil
	return err
}

// planOnMounts compares the new file systems with the config, and adds the writes and
// their way back to the journal, and the originals to the new generation's ledger.
func (r *runner) planOnMounts() error {
	t, prog := r.txn, *r.prog
	in, err := r.Planner().OwnInput(r.ctx, &t.Target)
	if err != nil {
		return err
	}
	delta, err := plan.Diff(in)
	if err != nil {
		return err
	}
	work, ledger := host.Only(delta.Work, prog.Mounts.Holds), in.Facts.Ledger
	if err := r.host.CheckWritable(work); err != nil {
		return err
	}
	maps.DeleteFunc(delta.Ledger.Paths, func(path string, _ plan.Claim) bool { return !prog.Mounts.Holds(path) })
	if maps.Copy(delta.Ledger.Paths, ledger.Paths); delta.Ledger.Paths != nil {
		ledger.Paths = delta.Ledger.Paths
	}
	prog.Mounts.New = &work

	defer r.store.Blobs.Discard()
	next, held := *t, planning.HeldBy(in.To, ledger)
	for _, digest := range slices.Concat(program.FilesOf(work), held) {
		if !r.store.Blobs.Has(digest) {
			if err := r.store.Blobs.Copy(digest, delta.Blobs); err != nil {
				return err
			}
		}
	}
	g := &next.Target
	if g.Ledger, err = r.store.Put(store.Encode(ledger)); err != nil {
		return err
	}
	if next.Program, err = r.store.Put(store.Encode(&prog)); err != nil {
		return err
	}
	if g.Refs, err = r.store.PutRefs(append(held, g.Config, g.Ledger, g.Policy)); err != nil {
		return err
	}
	if next.Refs, err = r.store.PutRefs(append(prog.Files(), next.Program)); err != nil {
		return err
	}
	if err := r.store.Blobs.Sync(); err != nil {
		return err
	}
	*t, *r.prog = next, prog
	return r.save()
}

// mountOf gives the point that an action mounts or unmounts, or nil.
func (r *runner) mountOf(a plan.Action) *plan.Mount {
	points := r.prog.Mounts.Points
	if i := slices.IndexFunc(points, func(m plan.Mount) bool { return m.Unit == a.Unit }); i >= 0 {
		return &points[i]
	}
	return nil
}

// prepareMountsFor comes before each action of the activate phase. The files are on
// the new mounts before any service reads them, and no mount hides a file that is new since the plan.
func (r *runner) prepareMountsFor(a plan.Action) error {
	if err := r.writeOnMounts(false); err != nil || r.txn.Reverting {
		return err
	}
	m := r.mountOf(a)
	if m == nil || a.Type != policy.Start || len(plan.BelowMounts(r.prog.Mounts.Points, m.Point)) > 1 {
		return nil
	}
	if mounted, err := r.System.Mounted(m.Point); mounted || err != nil {
		return err
	}
	return filepath.WalkDir(filepath.Join(r.host.Dir(), m.Point), func(_ string, entry fs.DirEntry, _ error) error {
		if entry != nil && !entry.IsDir() {
			return fmt.Errorf("cannot mount %s: something has written %s there since the plan, which the mount would hide", m.Point, entry.Name())
		}
		return nil
	})
}

// runStop runs an action of the write phase. A rollback detaches a new mount that is
// still busy, so that its users finish on it and all others see the old files.
func (r *runner) runStop(stop plan.Action) error {
	m := r.mountOf(stop)
	if m == nil {
		return r.runAction(stop)
	}
	if err := r.leaveMounts(); err != nil {
		return err
	}
	err := r.runAction(stop)
	if err != nil && r.txn.Reverting && !m.Before {
		r.warn(err)
		return r.runAction(plan.Action{Phase: plan.PhaseWrite, Type: policy.Run, Command: []string{"umount", "--lazy", m.Point}})
	}
	return err
}
