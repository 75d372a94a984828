package host

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/mcagent/mcagent/pkg/plan"
)

// Restored tells how far Restore or RestorePaths came.
type Restored struct {
	// Paths and Records name the ops that could not be done, and Errors says why.
	Paths, Records []string
	Errors         []error
	// Notes tell of what others had put in the way, and where things are now.
	Notes []string
}

// Restore does as much of a rollback's work as can be done. write is Host.Write,
// with whatever the caller must do around it. Restore can be repeated.
func (u *Undo) Restore(work plan.Work, write func(plan.Work) error) Restored {
	r := restorer{Undo: u, write: write}
	if write(work) == nil {
		return r.result
	}
	// One path must not hold up the others, so each is written alone, in the order that Write takes.
	r.records(work, true)
	for _, op := range slices.Backward(work.Paths) {
		if op.After.Type == plan.Absent {
			r.path(op)
		}
	}
	for _, hardlinks := range []bool{false, true} {
		for _, op := range work.Paths {
			if op.After.Type != plan.Absent && hardlinks == (op.After.Type == plan.Hardlink) {
				r.path(op)
			}
		}
	}
	r.records(work, false)
	slices.Sort(r.result.Paths)
	r.result.Records = slices.Compact(r.result.Records)
	return r.result
}

type restorer struct {
	*Undo
	write  func(plan.Work) error
	result Restored
}

func (r *restorer) records(work plan.Work, mayGo bool) {
	for _, op := range work.Records {
		if mayGo != (op.After.Type == plan.Absent && op.Order == 0) {
			continue
		}
		alone := plan.Work{Records: []plan.RecordOp{op}}
		err := r.write(alone)
		if isFull(err) && r.releaseReserve(op.Path) {
			err = r.write(alone)
		}
		if err != nil {
			r.result.Records, r.result.Errors = append(r.result.Records, op.Path), append(r.result.Errors, err)
		}
	}
}

func (r *restorer) path(op plan.PathOp) {
	alone := plan.Work{Paths: []plan.PathOp{op}}
	err := r.write(alone)
	if errors.Is(err, unix.ENOTEMPTY) && r.moveAside(op.Path) {
		err = r.write(alone)
	}
	if isFull(err) && r.putBack(op) {
		err = r.write(alone)
	}
	if isFull(err) && r.releaseReserve(op.Path) {
		err = r.write(alone)
	}
	if err != nil {
		r.result.Paths, r.result.Errors = append(r.result.Paths, op.Path), append(r.result.Errors, err)
	}
}

func isFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// moveAside renames what others have put at a path. It stays in its directory,
// which takes no space, and is hidden from the readers of *.d directories.
func (r *restorer) moveAside(p string) bool {
	c := cursor{host: r.host}
	defer c.close()
	a, err := c.at(p)
	for n := 1; err == nil; n++ {
		aside := a.sibling(fmt.Sprintf(".%.200s.saved-%d", a.name, n))
		var have plan.Node
		if have, err = aside.stat(); err != nil || have.Type != plan.Absent {
			continue
		}
		if err = unix.Renameat(a.dir, a.name, a.dir, aside.name); err == nil {
			r.result.Notes = append(r.result.Notes, fmt.Sprintf("what others had put at %s is now at %s", p, path.Join(path.Dir(p), aside.name)))
			return true
		}
	}
	return false
}

// putBack renames the kept file into its place, unless that is no longer as it was.
func (r *restorer) putBack(op plan.PathOp) bool {
	kept := at{r.open(r.dirFor(op.Path)), keptName(op.Path, op.After)}
	defer func() { _ = unix.Close(kept.dir) }()
	holds := func(a at, want plan.Node) bool {
		have, err := a.stat()
		if err != nil {
			return false
		}
		same, err := r.host.matches(a, have, want)
		return same && err == nil
	}
	c := cursor{host: r.host}
	defer c.close()
	a, err := c.at(op.Path)
	if err != nil || op.After.Type == plan.Absent || !holds(kept, op.After) {
		return false
	}
	// There may have been no room for a copy of someone's edit.
	if !holds(a, op.Before) && !holds(a, plan.Node{}) && !r.moveAside(op.Path) {
		return false
	}
	return unix.Renameat(kept.dir, kept.name, a.dir, a.name) == nil
}

func (r *restorer) releaseReserve(p string) bool {
	dir := r.open(r.dirFor(p))
	defer func() { _ = unix.Close(dir) }()
	return unix.Unlinkat(dir, undoReserve, 0) == nil
}
