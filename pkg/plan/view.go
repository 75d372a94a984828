package plan

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/symlink"
)

// maxRead bounds a file that is parsed, and so held in memory.
const maxRead = 64 << 20

// snapshot reads a Tree. It keeps the first failure in err, and answers as if
// nothing were there, so that its users check once, at their end.
type snapshot struct {
	tree Tree
	err  error
	dirs map[string]bool
	// sources maps the digest of each inspected file to its path.
	sources map[string]string
}

func newSnapshot(tree Tree) *snapshot {
	return &snapshot{tree: tree, dirs: map[string]bool{"/": true}, sources: map[string]string{}}
}

func (s *snapshot) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// isDir reports whether a path and all its parents are directories.
func (s *snapshot) isDir(dir string) bool {
	is, known := s.dirs[dir]
	if !known {
		is = s.stat(dir).Type == Directory
		s.dirs[dir] = is
	}
	return is
}

func (s *snapshot) stat(file string) Node { return s.node(file, s.tree.Stat) }

func (s *snapshot) inspect(file string) Node {
	node := s.node(file, s.tree.Inspect)
	if node.Type == File {
		s.sources[node.Content.Digest] = file
	}
	return node
}

func (s *snapshot) node(file string, ask func(string) (Node, error)) Node {
	if !s.isDir(parent(file)) {
		return Node{}
	}
	node, err := ask(file)
	if err != nil {
		s.fail(err)
		return Node{}
	}
	return node
}

func (s *snapshot) list(dir string) []string {
	if !s.isDir(dir) {
		return nil
	}
	names, err := s.tree.List(dir)
	s.fail(err)
	return names
}

// Open gives the contents of a file that was inspected.
func (s *snapshot) Open(digest string) (io.ReadCloser, error) {
	file, ok := s.sources[digest]
	if !ok {
		return nil, fmt.Errorf("cannot find content %.12s: %w", digest, fs.ErrNotExist)
	}
	return s.tree.Open(file)
}

// parent is path.Dir for a path that is absolute and clean.
func parent(file string) string { return file[:max(1, strings.LastIndexByte(file, '/'))] }

func child(dir, name string) string {
	if dir == "/" {
		return dir + name
	}
	return dir + "/" + name
}

// within reports whether file is dir or lies below it.
func within(file, dir string) bool {
	return dir == "/" || strings.HasPrefix(file, dir) && (len(file) == len(dir) || file[len(dir)] == '/')
}

// resolve follows every link in a path as a chroot would. It goes on past what is
// missing. If allow is set, it may refuse to follow a link.
func resolve(file string, lstat func(string) Node, allow func(link string, node Node) error) (string, error) {
	return symlink.Resolve(file, func(next string) (string, error) {
		node := lstat(next)
		if node.Type != Symlink {
			return "", nil
		}
		if allow != nil {
			return node.Target, allow(next, node)
		}
		return node.Target, nil
	})
}

// view is a host's files with some replaced: none for the host as it is, those of
// a Work for the host as it will be. It is a unit.FS. A failure to read is kept in
// host.err, and the path counts as missing.
type view struct {
	host  *snapshot
	blobs config.Blobs
	nodes map[string]Node
	// children indexes nodes by directory. It is built on first use.
	children map[string][]string
}

func (v *view) set(file string, node Node) {
	if _, known := v.nodes[file]; !known && v.children != nil && file != "/" {
		v.children[parent(file)] = append(v.children[parent(file)], path.Base(file))
	}
	v.nodes[file] = node
}

// at gives the node at a real path. A hard link is a File.
func (v *view) at(file string) Node {
	node, ok := v.nodes[file]
	if !ok {
		return v.host.stat(file)
	}
	if node.Type == Hardlink {
		node.Type, node.Target = File, ""
	}
	return node
}

// Real follows every link in a path. A loop leads nowhere, and gives the path itself.
func (v *view) Real(file string) string {
	resolved, err := resolve(file, v.at, nil)
	if err != nil {
		return path.Clean("/" + file)
	}
	return resolved
}

// Lstat gives the node at a path, with links followed in its parents only.
func (v *view) Lstat(file string) Node {
	return v.at(path.Join(v.Real(path.Dir(file)), path.Base(file)))
}

// Stat gives the node that a path leads to. A file's digest may be left out.
func (v *view) Stat(file string) Node { return v.at(v.Real(file)) }

// Exists reports whether a path leads to anything.
func (v *view) Exists(file string) bool { return v.Stat(file).Type != Absent }

// Readlink gives a link's text, and "" for anything else.
func (v *view) Readlink(file string) string {
	if node := v.Lstat(file); node.Type == Symlink {
		return node.Target
	}
	return ""
}

// List gives the sorted names in the directory that a path leads to.
func (v *view) List(dir string) []string { return v.names(v.Real(dir)) }

// names lists a real path, even one that is to become something else.
func (v *view) names(dir string) []string {
	if v.children == nil {
		v.children = map[string][]string{}
		for file := range v.nodes {
			if file != "/" {
				v.children[parent(file)] = append(v.children[parent(file)], path.Base(file))
			}
		}
	}
	names := slices.Concat(v.host.list(dir), v.children[dir])
	if len(v.children[dir]) == 0 {
		return names
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		node, replaced := v.nodes[child(dir, name)]
		return replaced && node.Type == Absent
	})
}

// Read gives the contents of the regular file that a path leads to, and whether
// there is one. Contents that were not fetched count as missing.
func (v *view) Read(file string) ([]byte, bool) {
	data, err := v.tryRead(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		v.host.fail(err)
	}
	return data, err == nil
}

// tryRead is Read for a caller that can do without: a failure is not kept.
func (v *view) tryRead(file string) ([]byte, error) {
	r, err := v.open(v.Real(file))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, maxRead+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", file, err)
	}
	if len(data) > maxRead {
		return nil, fmt.Errorf("cannot read %s: it is larger than %d MiB", file, maxRead>>20)
	}
	return data, nil
}

func (v *view) open(file string) (io.ReadCloser, error) {
	node := v.at(file)
	_, replaced := v.nodes[file]
	switch {
	case node.Type != File || replaced && node.Content.Digest == "":
		return nil, &fs.PathError{Op: "open", Path: file, Err: fs.ErrNotExist}
	case replaced:
		return v.blobs.Open(node.Content.Digest)
	}
	return v.host.tree.Open(file)
}
