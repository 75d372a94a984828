package host

import (
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/mcagent/mcagent/pkg/plan"
)

// Tree gives a fresh snapshot of the host's files. It remembers each answer,
// and is not for use by two goroutines at once.
func (h *Host) Tree() plan.Tree {
	return &tree{host: h, nodes: map[string]seen{}, lists: map[string][]string{}}
}

type tree struct {
	host  *Host
	nodes map[string]seen
	lists map[string][]string
}

type seen struct {
	node      plan.Node
	inspected bool
}

func (t *tree) Stat(p string) (plan.Node, error) {
	n, err := t.look(p, false)
	n.Content.Digest, n.Xattrs = "", nil
	return n, err
}

func (t *tree) Inspect(p string) (plan.Node, error) { return t.look(p, true) }

func (t *tree) look(p string, inspect bool) (plan.Node, error) {
	s, known := t.nodes[p]
	if known && (s.inspected || !inspect || s.node.Type == plan.Absent) {
		return s.node, nil
	}
	if parent, ok := t.nodes[path.Dir(p)]; ok && parent.node.Type != plan.Directory {
		return plan.Node{}, nil
	}
	c := cursor{host: t.host}
	defer c.close()
	a, err := c.at(p)
	if err == nil && !known {
		s.node, err = a.stat()
	}
	if err == nil && inspect {
		s.node, err = a.inspect(s.node)
	}
	if err != nil && (known || !isAbsent(err)) {
		return plan.Node{}, &fs.PathError{Op: "cannot read", Path: p, Err: err}
	}
	t.nodes[p] = seen{s.node, inspect}
	return s.node, nil
}

func (t *tree) List(dir string) ([]string, error) {
	if names, ok := t.lists[dir]; ok {
		return names, nil
	}
	var names []string
	f, err := t.open(dir, unix.O_DIRECTORY)
	if err == nil {
		names, err = f.Readdirnames(-1)
		_ = f.Close()
	}
	if err != nil && !isAbsent(err) {
		return nil, err
	}
	slices.Sort(names)
	t.lists[dir] = names
	return names, nil
}

func (t *tree) Open(p string) (io.ReadCloser, error) {
	f, err := t.open(p, 0)
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = f.Close()
		return nil, &fs.PathError{Op: "cannot read", Path: p, Err: fs.ErrInvalid}
	}
	return f, nil
}

func (t *tree) open(p string, flags int) (*os.File, error) {
	c := cursor{host: t.host}
	defer c.close()
	a, err := c.at(p)
	fd := -1
	if err == nil {
		fd, err = a.open(unix.O_RDONLY|flags, 0)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "cannot read", Path: p, Err: err}
	}
	return os.NewFile(uintptr(fd), p), nil
}
