package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/atomicfile"
	"github.com/mcagent/mcagent/pkg/plan"
)

const (
	// undoDir is at the top of each file system but that of the state.
	undoDir = ".mcagent-undo"
	// undoList names those directories, a line each, so that any later run can remove them.
	undoList    = "elsewhere"
	undoReserve = "reserve"

	// reserveSlack covers a directory, or the last block of a file and its entry.
	reserveSlack = 16 << 10
	maxReserve   = 64 << 20
)

// Undo lets a rollback do without free space. While an update is open, each file
// that it replaces or removes has a second name in a private directory on its own
// file system, from where a rename brings it back. Room is set aside for the rest,
// and for a secret, which must be in clear nowhere but in its file.
//
// None of that has to work, or to survive a crash: a rollback first writes from
// the stored contents, and checks a kept file before it uses it.
type Undo struct {
	host *Host
	// home is the directory for the state's file system.
	home string
	// tops maps each directory that was looked at to the top of its file system.
	tops map[string]string
}

// Undo gives the Undo of a host whose state is in stateDir.
func (h *Host) Undo(stateDir string) *Undo {
	if real, err := h.Resolve(stateDir); err == nil {
		stateDir = real
	}
	return &Undo{host: h, home: path.Join(stateDir, "undo"), tops: map[string]string{}}
}

// Protect runs write, which does the work, and prepares for its reversal. It can be repeated.
func (u *Undo) Protect(work plan.Work, write func() error) error {
	source, dirs, needs := cursor{host: u.host}, map[string]int{}, map[string]int64{}
	defer source.close()
	// open gives -1 for a directory that cannot be made, which fails each call on it.
	open := func(dir string) int {
		if _, tried := dirs[dir]; !tried {
			dirs[dir] = u.create(dir)
		}
		return dirs[dir]
	}
	for _, op := range work.Paths {
		if op.Before.Type == plan.Absent || op.Before.Type == plan.Directory && op.After.Type == plan.Directory {
			continue
		}
		dir := u.dirFor(op.Path)
		if a, err := source.at(op.Path); err == nil && replaces(op) && !op.Secret {
			if err := unix.Linkat(a.dir, a.name, open(dir), keptName(op.Path, op.Before), 0); err == nil || errors.Is(err, unix.EEXIST) {
				continue
			}
		}
		needs[dir] += op.Before.Content.Size + reserveSlack
	}
	for _, op := range work.Records {
		if have, err := u.host.stat(op.Path); err == nil && have.Type == plan.File && len(op.Edits)+len(op.Blocks) > 0 {
			// The journal of an edit in place has both texts, in base64.
			needs[u.dirFor(op.Path)] += 3*have.Content.Size + reserveSlack
		}
	}
	err := write()
	// The room is taken last, so that it never keeps the update itself from fitting.
	for dir, size := range needs {
		if err == nil {
			reserve(at{open(dir), undoReserve}, min(size, maxReserve))
		}
	}
	for _, fd := range dirs {
		_ = unix.Close(fd)
	}
	return err
}

// replaces reports whether an op takes a file or a link away from its path.
func replaces(op plan.PathOp) bool {
	before, after := op.Before, op.After
	return before.Type != plan.Directory && (before.Type != after.Type || before.Content != after.Content || before.Target != after.Target)
}

func keptName(p string, n plan.Node) string {
	return config.ContentOf([]byte(p + "\x00" + n.Content.Digest + n.Target)).Digest
}

// reserve leaves at least half of the free space to the host's services.
func reserve(a at, size int64) {
	fd, err := a.open(unix.O_WRONLY|unix.O_CREAT, 0o600)
	if err != nil {
		return
	}
	var disk unix.Statfs_t
	if unix.Fstatfs(fd, &disk) == nil {
		_ = unix.Fallocate(fd, 0, 0, min(size, int64(disk.Bfree)*disk.Bsize/2))
	}
	_ = unix.Close(fd)
}

// dirFor gives the private directory that p can be linked into.
func (u *Undo) dirFor(p string) string {
	top := u.top(path.Dir(p))
	if top == u.top(path.Dir(u.home)) {
		return u.home
	}
	return path.Join(top, undoDir)
}

// top gives the directory at which dir's file system is mounted.
func (u *Undo) top(dir string) string {
	top, known := u.tops[dir]
	if known || dir == "/" {
		return path.Join("/", top)
	}
	c := cursor{host: u.host}
	defer c.close()
	a, self, _ := c.stat(dir)
	parent, _ := u.host.stat(path.Dir(dir))
	if top = dir; self.Type != plan.Directory || self.Device == parent.Device && a.attributes()&unix.STATX_ATTR_MOUNT_ROOT == 0 {
		top = u.top(path.Dir(dir))
	}
	u.tops[dir] = top
	return top
}

// create makes and opens a private directory, or gives -1.
func (u *Undo) create(dir string) int {
	if dir != u.home && u.note(dir) != nil {
		return -1
	}
	c := cursor{host: u.host}
	defer c.close()
	if a, err := c.at(dir); err == nil {
		_ = unix.Mkdirat(a.dir, a.name, 0o700)
	}
	return u.open(dir)
}

// open gives -1 unless the directory is private. Anyone may have made one of that name in /tmp.
func (u *Undo) open(dir string) int {
	fd, err := u.host.openDir(dir)
	if err != nil {
		return -1
	}
	if n, err := (at{fd, "."}).stat(); err != nil || n.UID != os.Geteuid() || n.Mode&0o077 != 0 {
		_ = unix.Close(fd)
		return -1
	}
	return fd
}

func (u *Undo) listPath() string { return path.Join(u.host.dir, u.home, undoList) }

func (u *Undo) elsewhere() ([]string, error) {
	data, err := os.ReadFile(u.listPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' }), err
}

func (u *Undo) note(dir string) error {
	dirs, err := u.elsewhere()
	if err != nil || slices.Contains(dirs, dir) {
		return err
	}
	if err := atomicfile.MkdirAll(path.Dir(u.listPath()), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(u.listPath(), []byte(strings.Join(append(dirs, dir), "\n")), 0o600)
}

// Discard frees all that Protect has kept. What it cannot remove stays listed for the next call.
func (u *Undo) Discard() error {
	dirs, err := u.elsewhere()
	remove := func(dir string) {
		c := cursor{host: u.host}
		defer c.close()
		a, _, failure := c.stat(dir)
		if failure == nil && a.dir >= 0 {
			failure = a.removeTemp()
		}
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("cannot remove %s: %w", dir, failure))
		}
	}
	for _, dir := range dirs {
		remove(dir)
	}
	if err == nil {
		remove(u.home)
	}
	return err
}
