package plan

import (
	"hash/fnv"
	"io"
	"io/fs"
	"path"
	"slices"

	"github.com/mcagent/mcagent/pkg/config"
)

// Imagine gives the facts of a host that is exactly the config from.
func Imagine(from *config.Resolved) (Facts, error) {
	if from == nil {
		from = &config.Resolved{}
	}
	empty := &imaginedTree{nodes: map[string]Node{"/": {Type: Directory, Mode: 0o755}}}
	delta, err := Diff(Input{To: from, Facts: Facts{Tree: empty, Imagined: true, First: true}})
	if err != nil {
		return Facts{}, err
	}
	tree := &imaginedTree{nodes: delta.after.nodes, names: map[string][]string{}, blobs: delta.Blobs}
	tree.nodes["/"] = empty.nodes["/"]
	files := sortedKeys(tree.nodes)[1:]
	for i, file := range files {
		if node := tree.nodes[file]; node.Type != Absent {
			node.Inode = uint64(i) + 1
			tree.nodes[file] = node
			tree.names[parent(file)] = append(tree.names[parent(file)], path.Base(file))
		}
	}
	for _, file := range files {
		if node := tree.nodes[file]; node.Type == Hardlink {
			tree.nodes[file] = tree.nodes[node.Target]
		}
	}
	return Facts{Tree: tree, Ledger: delta.Ledger, Imagined: true}, nil
}

// imaginedID stands for the ID of an account that an imagined host is assumed to have.
func imaginedID(name string) int {
	h := fnv.New32a()
	_, _ = io.WriteString(h, name) // A hash takes every write.
	return 100_000 + int(h.Sum32()%900_000)
}

// imaginedTree is a Tree in memory.
type imaginedTree struct {
	nodes map[string]Node
	names map[string][]string
	blobs config.Blobs
}

func (t *imaginedTree) Stat(file string) (Node, error)    { return t.nodes[file], nil }
func (t *imaginedTree) Inspect(file string) (Node, error) { return t.nodes[file], nil }
func (t *imaginedTree) List(dir string) ([]string, error) { return slices.Clone(t.names[dir]), nil }

func (t *imaginedTree) Open(file string) (io.ReadCloser, error) {
	node := t.nodes[file]
	if node.Type != File || node.Content.Digest == "" {
		return nil, &fs.PathError{Op: "open", Path: file, Err: fs.ErrNotExist}
	}
	return t.blobs.Open(node.Content.Digest)
}
