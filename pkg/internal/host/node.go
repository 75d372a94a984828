package host

import (
	"bytes"
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan"
)

const selinuxLabel = "security.selinux"

// stat describes what is at a, without its digest or extended attributes.
func (a at) stat() (plan.Node, error) {
	var st unix.Stat_t
	if err := unix.Fstatat(a.dir, a.name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		if isAbsent(err) {
			return plan.Node{}, nil
		}
		return plan.Node{}, err
	}
	n := plan.Node{Mode: st.Mode & 0o7777, UID: int(st.Uid), GID: int(st.Gid), Device: st.Dev, Inode: st.Ino}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		n.Type, n.Content.Size = plan.File, st.Size
	case unix.S_IFDIR:
		n.Type = plan.Directory
	case unix.S_IFLNK:
		buf := make([]byte, unix.PathMax)
		size, err := unix.Readlinkat(a.dir, a.name, buf)
		if err != nil {
			return plan.Node{}, err
		}
		n.Type, n.Target, n.Mode = plan.Symlink, string(buf[:size]), 0
	default:
		n.Type = plan.Special
	}
	return n, nil
}

// inspect completes what stat found.
func (a at) inspect(n plan.Node) (plan.Node, error) {
	var err error
	switch n.Type {
	case plan.File:
		n.Content, n.Xattrs, err = a.hash(n.Content.Size, true)
	case plan.Directory, plan.Symlink:
		n.Xattrs, err = a.xattrs()
		n.MountPoint = n.Type == plan.Directory && a.attributes()&unix.STATX_ATTR_MOUNT_ROOT != 0
	case plan.Absent, plan.Hardlink, plan.Special:
	}
	return n, err
}

func (a at) xattrs() (map[string][]byte, error) {
	return readXattrs(
		func(buf []byte) (int, error) { return unix.Llistxattr(a.procPath(), buf) },
		func(name string, buf []byte) (int, error) { return unix.Lgetxattr(a.procPath(), name, buf) })
}

// procPath names a for the calls that have no *at form.
func (a at) procPath() string {
	return "/proc/thread-self/fd/" + strconv.Itoa(a.dir) + "/" + a.name
}

// hash reads a file that was last seen to have that size.
func (a at) hash(size int64, withXattrs bool) (config.Content, map[string][]byte, error) {
	// Looking should dirty no inode, but only root and the owner may ask for that.
	fd, err := a.open(unix.O_RDONLY|unix.O_NOATIME, 0)
	if errors.Is(err, unix.EPERM) {
		fd, err = a.open(unix.O_RDONLY, 0)
	}
	if err != nil {
		return config.Content{}, nil, err
	}
	defer func() { _ = unix.Close(fd) }()
	content, err := rawFile(fd).content(size)
	if err != nil || !withXattrs {
		return content, nil, err
	}
	xattrs, err := readXattrs(
		func(buf []byte) (int, error) { return unix.Flistxattr(fd, buf) },
		func(name string, buf []byte) (int, error) { return unix.Fgetxattr(fd, name, buf) })
	return content, xattrs, err
}

func readXattrs(list func([]byte) (int, error), get func(string, []byte) (int, error)) (map[string][]byte, error) {
	buf := buffers.Get().(*[64 << 10]byte) //nolint:forcetypeassert // The pool holds nothing else.
	defer buffers.Put(buf)
	size, err := list(nil)
	if size > 0 && err == nil {
		size, err = list(buf[:])
	}
	// ENOENT is a chroot without /proc, where only a file's can be read.
	if size <= 0 || err != nil {
		if errors.Is(err, unix.ENOTSUP) || errors.Is(err, unix.ENOENT) {
			err = nil
		}
		return nil, err
	}
	xattrs := map[string][]byte{}
	for name := range strings.SplitSeq(string(buf[:size-1]), "\x00") {
		// The kernel's signature covers the inode number, so it cannot be carried over.
		if name == "security.evm" {
			continue
		}
		size, err := get(name, buf[:])
		if errors.Is(err, unix.ENODATA) {
			continue
		} else if err != nil {
			return nil, err
		}
		xattrs[name] = bytes.Clone(buf[:size])
	}
	return xattrs, nil
}

// matches reports whether the path is already as wanted.
func (h *Host) matches(a at, have, want plan.Node) (bool, error) {
	if want.Type == plan.Hardlink {
		target, err := h.stat(want.Target)
		return have.Type == plan.File && have.Device == target.Device && have.Inode == target.Inode, err
	}
	switch {
	case have.Type != want.Type:
		return false, nil
	case want.Type == plan.Absent:
		return true, nil
	case h.Privileged() && (have.UID != want.UID || have.GID != want.GID):
		return false, nil
	case want.Type == plan.Symlink:
		return have.Target == want.Target, nil
	case have.Mode != want.Mode || have.Content.Size != want.Content.Size:
		return false, nil
	}
	var err error
	if len(want.Xattrs) > 0 {
		have, err = a.inspect(have)
	} else if have.Type == plan.File {
		have.Content, _, err = a.hash(have.Content.Size, false)
	}
	if err != nil {
		return false, err
	}
	for name, value := range want.Xattrs {
		// The system may relabel a file at any time.
		if name != selinuxLabel && !bytes.Equal(have.Xattrs[name], value) {
			return false, nil
		}
	}
	return have.Content == want.Content, nil
}

func (h *Host) stat(p string) (plan.Node, error) {
	c := cursor{host: h}
	defer c.close()
	_, n, err := c.stat(p)
	return n, err
}

// stat gives an Absent node, and no open directory, if a parent is missing.
func (c *cursor) stat(p string) (at, plan.Node, error) {
	a, err := c.at(p)
	if isAbsent(err) {
		return at{dir: -1}, plan.Node{}, nil
	} else if err != nil {
		return a, plan.Node{}, err
	}
	n, err := a.stat()
	return a, n, err
}
