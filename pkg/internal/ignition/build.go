package ignition

import (
	"github.com/mcagent/mcagent/pkg/internal/dataurl"
	"github.com/mcagent/mcagent/pkg/internal/tree"
)

// NewFile returns an element of storage.files that counts as written at from,
// and whose data counts as written at dataFrom.
func NewFile(from *tree.Node, path string, dataFrom *tree.Node, data []byte) *tree.Node {
	return from.Derive(tree.Map, "", "", from.Derive(tree.String, "path", path), NewResource(dataFrom, "contents", data))
}

// NewResource returns a resource that holds data.
func NewResource(from *tree.Node, key string, data []byte) *tree.Node {
	return from.Derive(tree.Map, key, "", from.Derive(tree.String, "source", dataurl.Encode(data)))
}
