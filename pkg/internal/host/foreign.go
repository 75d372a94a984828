package host

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mcagent/mcagent/pkg/plan"
)

const accessACL = "system.posix_acl_access"

// Saver keeps the files and links that a write finds on neither side of their op.
// Someone else has put those there since the plan was made.
type Saver interface {
	// Save keeps a file's contents or a link's text, durably.
	Save(op plan.PathOp, node plan.Node, content io.Reader) error
	// LeftBeside tells that Save failed, and that the thing has another name in its directory.
	LeftBeside(path, beside string, cause error)
}

// saveForeign runs right before what is at a path is replaced or removed.
func (w *writer) saveForeign(op plan.PathOp, a at) error {
	if w.saver == nil {
		return nil
	}
	have, err := a.stat()
	if err == nil && have.Type == plan.File {
		have.Content, _, err = a.hash(have.Content.Size, false)
	}
	is := func(side plan.Node) bool {
		if have.Type == plan.Symlink {
			return side.Type == plan.Symlink && side.Target == have.Target
		}
		return side.Content == have.Content
	}
	if err != nil || have.Type != plan.File && have.Type != plan.Symlink || is(op.Before) || is(op.After) {
		return err
	}
	var content io.Reader = strings.NewReader(have.Target)
	if have.Type == plan.File {
		fd, err := a.open(unix.O_RDONLY, 0)
		if err != nil {
			return err
		}
		defer func() { _ = unix.Close(fd) }()
		content = rawFile(fd)
	}
	cause := w.saver.Save(op, have, content)
	if cause == nil {
		return nil
	}
	// A second name takes no space, so a full disk neither stops a rollback nor loses the file.
	beside := a.sibling(fmt.Sprintf(".%.200s.saved-%d", a.name, have.Inode))
	if err := unix.Linkat(a.dir, a.name, a.dir, beside.name, 0); err != nil {
		if other, _ := beside.stat(); other.Inode != have.Inode {
			return fmt.Errorf("cannot save what is there: %w", cause)
		}
	}
	w.saver.LeftBeside(op.Path, path.Join(path.Dir(op.Path), beside.name), cause)
	return nil
}

// withLaterXattrs gives an op's After with the extended attributes that others have
// given the file since the plan was made, such as an ACL during a trial.
func (a at) withLaterXattrs(op *plan.PathOp, have plan.Node) (plan.Node, error) {
	node := op.After
	if have.Type != plan.File || op.Before.Type != plan.File || have.UID != op.Before.UID {
		return node, nil
	}
	xattrs, err := a.xattrs()
	maps.DeleteFunc(xattrs, func(name string, _ []byte) bool {
		_, planned := op.Before.Xattrs[name]
		return planned || strings.HasPrefix(name, "security.")
	})
	if len(xattrs) > 0 {
		maps.Copy(xattrs, node.Xattrs)
		node.Xattrs = xattrs
	}
	return node, err
}

// dropInheritedACL takes from a new file the ACL that its directory's default gave it.
func dropInheritedACL(fd int) error {
	if size, _ := unix.Fgetxattr(fd, accessACL, nil); size <= 0 {
		return nil
	}
	if err := unix.Fremovexattr(fd, accessACL); !errors.Is(err, unix.ENODATA) {
		return err
	}
	return nil
}

// replacedByLink reports whether a directory that should go was moved, with a link in its place.
func replacedByLink(op *plan.PathOp, have plan.Node) bool {
	return have.Type == plan.Symlink && op.Before.Type == plan.Directory && op.After.Type == plan.Absent
}
