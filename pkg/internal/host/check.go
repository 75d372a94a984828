package host

import (
	"errors"
	"fmt"
	"path"

	"golang.org/x/sys/unix"

	"github.com/mcagent/mcagent/pkg/plan"
)

// Differing lists the paths of the work that are not on their After side.
func (h *Host) Differing(work plan.Work) ([]string, error) { return h.differing(work, false) }

// Stale lists the paths that are no longer as they were when the work was planned.
func (h *Host) Stale(work plan.Work) ([]string, error) { return h.differing(work.Reverse(), true) }

// differing with strict set also lists what a rollback would leave to others.
func (h *Host) differing(work plan.Work, strict bool) ([]string, error) {
	edited := map[string]bool{}
	for _, op := range work.Records {
		edited[op.Path] = edited[op.Path] || op.Order > 0
	}
	same := make([]bool, len(work.Paths))
	err := h.forEach(len(same), func(c *cursor, i int) error {
		op := &work.Paths[i]
		a, have, err := c.stat(op.Path)
		// Others may keep a directory in use, or make one that we were about to make.
		same[i] = have.Type == plan.Directory && op.After.Type == plan.Absent && op.Before.Type == plan.Directory
		if same[i] = same[i] || edited[op.Path] || !strict && replacedByLink(op, have); err == nil && !same[i] {
			same[i], err = h.matches(a, have, op.After)
		}
		if err != nil {
			return fmt.Errorf("cannot read %s: %w", op.Path, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	var paths []string
	for i := range same {
		if !same[i] {
			paths = append(paths, work.Paths[i].Path)
		}
	}
	c := cursor{host: h}
	defer c.close()
	for _, op := range work.Records {
		a, have, err := c.stat(op.Path)
		same := op.Order < 0
		if err == nil && !same {
			same, err = h.recordsMatch(op, a, have, strict)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", op.Path, err)
		}
		if !same {
			paths = append(paths, op.Path)
		}
	}
	return paths, nil
}

func (h *Host) recordsMatch(op plan.RecordOp, a at, have plan.Node, strict bool) (bool, error) {
	switch {
	case op.Format == plan.Lines && strict && have.Type != op.After.Type:
		return false, nil
	case op.Format == plan.Lines:
		return h.partMatches(op, a, have)
	case have.Type == plan.Absent:
		return len(op.Apply(nil)) == 0, nil
	}
	_, data, err := a.readRecords()
	return string(op.Apply(data)) == string(data), err
}

// CheckWritable finds what would make Write fail part of the way: a read-only
// or full file system, an immutable path, a mount point. It changes nothing.
func (h *Host) CheckWritable(work plan.Work) error {
	c := checker{cursor: cursor{host: h}, dirs: map[string]*space{}, disks: map[uint64]*space{}}
	defer c.cursor.close()
	for _, op := range work.Paths {
		if err := c.check(op.Path, op.Before, op.After); err != nil {
			return err
		}
	}
	for _, op := range work.Records {
		if op.Format == plan.Lines && op.Before.Type == plan.File && op.After.Type == plan.File {
			// It can be edited where it is, even if it is a mount point.
			if err := c.replaceable(op.Path, true); err != nil {
				return fmt.Errorf("cannot write %s: %w", op.Path, err)
			}
			op.Before = plan.Node{}
		}
		if err := c.check(op.Path, op.Before, plan.Node{Type: plan.File, Content: op.Before.Content}); err != nil {
			return err
		}
	}
	return nil
}

type checker struct {
	cursor cursor
	dirs   map[string]*space
	disks  map[uint64]*space
}

// space is what is left on a file system. A count below zero has no limit.
type space struct{ blockSize, blocks, inodes int64 }

func (c *checker) check(p string, before, after plan.Node) error {
	disk, err := c.dir(path.Dir(p))
	if err == nil && before.Type != plan.Absent {
		err = c.replaceable(p, before.Type == plan.Directory && after.Type != plan.File && after.Type != plan.Symlink)
	}
	if err == nil && after.Type != plan.Absent {
		// The old file stays until the new one is whole, so it frees nothing.
		err = disk.take(after.Content.Size)
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", p, err)
	}
	return nil
}

func (s *space) take(size int64) error {
	need := (size + s.blockSize - 1) / s.blockSize
	if s.blocks >= 0 && s.blocks < need || s.inodes == 0 {
		return unix.ENOSPC
	}
	s.blocks -= need
	s.inodes--
	return nil
}

// dir checks the nearest directory that exists, and gives its file system's space.
func (c *checker) dir(dir string) (*space, error) {
	if disk, ok := c.dirs[dir]; ok {
		return disk, nil
	}
	fd, err := c.cursor.host.openDir(dir)
	var disk *space
	switch {
	case err == nil:
		disk, err = c.openedDir(dir, fd)
		_ = unix.Close(fd)
	case isAbsent(err) && dir != "/":
		disk, err = c.dir(path.Dir(dir))
	}
	if err == nil {
		c.dirs[dir] = disk
	}
	return disk, err
}

func (c *checker) openedDir(dir string, fd int) (*space, error) {
	self := at{fd, "."}
	if self.attributes()&(unix.STATX_ATTR_IMMUTABLE|unix.STATX_ATTR_APPEND) != 0 {
		return nil, fmt.Errorf("%s is immutable or append-only (see lsattr)", dir)
	}
	var st unix.Stat_t
	var fs unix.Statfs_t
	if err := errors.Join(unix.Fstat(fd, &st), unix.Fstatfs(fd, &fs)); err != nil {
		return nil, err
	}
	if fs.Flags&unix.ST_RDONLY != 0 {
		return nil, unix.EROFS
	}
	if !c.cursor.host.Privileged() {
		if err := unix.Faccessat(fd, ".", unix.W_OK|unix.X_OK, 0); err != nil {
			return nil, err
		}
	}
	if c.disks[st.Dev] == nil {
		c.disks[st.Dev] = newSpace(&fs, c.cursor.host.Privileged())
	}
	return c.disks[st.Dev], nil
}

// No file system has 2^63 blocks or inodes.
func newSpace(fs *unix.Statfs_t, privileged bool) *space {
	s := &space{blockSize: max(fs.Bsize, 1), blocks: int64(fs.Bavail), inodes: int64(fs.Ffree)}
	if privileged {
		s.blocks = int64(fs.Bfree)
	}
	if fs.Blocks == 0 {
		s.blocks = -1
	}
	if fs.Files == 0 {
		s.inodes = -1
	}
	return s
}

func (c *checker) replaceable(p string, mayBeMounted bool) error {
	a, err := c.cursor.at(p)
	if err != nil {
		return err
	}
	switch attrs := a.attributes(); {
	case attrs&(unix.STATX_ATTR_IMMUTABLE|unix.STATX_ATTR_APPEND) != 0:
		return errors.New("it is immutable or append-only (see lsattr)")
	case attrs&unix.STATX_ATTR_MOUNT_ROOT != 0 && !mayBeMounted:
		return errors.New("it is a mount point, so it cannot be replaced; unmount it first")
	}
	return nil
}

// attributes gives none where the kernel is too old to tell. The write then
// fails in their place, and is rolled back.
func (a at) attributes() uint64 {
	var st unix.Statx_t
	if unix.Statx(a.dir, a.name, unix.AT_SYMLINK_NOFOLLOW, 0, &st) != nil {
		return 0
	}
	return st.Attributes
}
