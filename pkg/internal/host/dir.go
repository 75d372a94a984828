package host

import (
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// openDir opens a real directory as an O_PATH descriptor, and follows no link.
func (h *Host) openDir(dir string) (int, error) {
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	root, rel := int(h.root.Fd()), "."+path.Clean("/"+dir)
	fd, err := unix.Openat2(root, rel, &unix.OpenHow{Flags: flags, Resolve: unix.RESOLVE_NO_SYMLINKS})
	// Kernels before 5.6 have no openat2, and old seccomp filters refuse it.
	if !errors.Is(err, unix.ENOSYS) && !errors.Is(err, unix.EPERM) {
		return fd, err
	}
	fd = root
	for name := range strings.SplitSeq(strings.TrimSuffix(rel, "/"), "/") {
		next, err := unix.Openat(fd, name, flags, 0)
		if fd != root {
			_ = unix.Close(fd)
		}
		if err != nil {
			return -1, err
		}
		fd = next
	}
	return fd, nil
}

// at is a name in an open directory.
type at struct {
	dir  int
	name string
}

// cursor keeps the last parent open, since work comes sorted by path.
type cursor struct {
	host *Host
	dir  string
	fd   int
	// err is why dir could not be opened.
	err error
}

// at is valid until the next call.
func (c *cursor) at(p string) (at, error) {
	dir, name := path.Split(p)
	if name == "" {
		name = "."
	}
	if dir != c.dir {
		c.close()
		c.dir = dir
		c.fd, c.err = c.host.openDir(dir)
	}
	return at{c.fd, name}, c.err
}

func (c *cursor) close() {
	if c.dir != "" && c.err == nil {
		_ = unix.Close(c.fd)
	}
	c.dir = ""
}

// open never follows a link, and never blocks on a pipe.
func (a at) open(flags int, mode uint32) (int, error) {
	for {
		fd, err := unix.Openat(a.dir, a.name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, mode)
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

func (a at) sibling(name string) at { return at{a.dir, name} }
