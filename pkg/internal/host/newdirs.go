package host

import (
	"errors"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/mcagent/mcagent/pkg/plan"
)

// A new directory is filled under its temporary name, and then renamed with all
// that is in it. So it appears whole, and its files need no rename of their own.

// stagingPath gives where p is made, and whether that is inside a new directory.
func (w *writer) stagingPath(p string) (string, bool) {
	dir, name := path.Split(p)
	if made, ok := w.newDirs[dir]; ok {
		return made + name, true
	}
	return p, false
}

// makeDirs also notes each parent that is to be flushed.
func (w *writer) makeDirs() error {
	return w.each(slices.All(w.work.Paths), func(op plan.PathOp) error {
		if op.After.Type == plan.Absent {
			return nil
		}
		p, inside := w.stagingPath(op.Path)
		a, err := w.openParent(p)
		if err != nil || op.After.Type != plan.Directory {
			return err
		}
		if have, err := a.stat(); err != nil || have.Type == plan.Directory {
			return err
		}
		if !inside {
			a = a.temp()
			w.stagedDirs = append(w.stagedDirs, op)
		}
		w.newDirs[op.Path+"/"] = path.Join(path.Dir(p), a.name) + "/"
		if err := w.host.step("mkdir", op.Path); err != nil {
			return err
		}
		// It is private until finishDirs, so that its final owner cannot change it while it is filled.
		return unix.Mkdirat(a.dir, a.name, 0o700)
	})
}

func (w *writer) publishDirs() error {
	return w.each(slices.All(w.stagedDirs), func(op plan.PathOp) error {
		a, err := w.openParent(op.Path)
		if err != nil {
			return err
		}
		return w.rename(op.Path, a)
	})
}

// removeTemp removes what is under a temporary name. Of directories it takes only
// one that makeDirs could have left: anyone may have given another that name.
func (a at) removeTemp() error {
	n, err := a.stat()
	switch {
	case err != nil || n.Type == plan.Absent:
		return err // On a read-only mount, even unlinking a missing name fails.
	case n.Type == plan.Directory && n.UID == os.Geteuid() && n.Mode&0o077 == 0:
		return a.removeAll()
	}
	return a.unlink()
}

func (a at) removeAll() error {
	if err := a.unlink(); !errors.Is(err, unix.EISDIR) {
		return err
	}
	fd, err := a.open(unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	dir := os.NewFile(uintptr(fd), a.name)
	defer func() { _ = dir.Close() }()
	names, err := dir.Readdirnames(-1)
	for _, name := range names {
		err = errors.Join(err, at{fd, name}.removeAll())
	}
	if err != nil {
		return err
	}
	return unix.Unlinkat(a.dir, a.name, unix.AT_REMOVEDIR)
}
