package ignition

import (
	"github.com/mcagent/mcagent/pkg/internal/dataurl"
	"github.com/mcagent/mcagent/pkg/internal/document"
)

// NewFile returns an element of storage.files that counts as written at from,
// and whose data counts as written at dataFrom.
func NewFile(from *document.Node, path string, dataFrom *document.Node, data []byte) *document.Node {
	return from.Derive(document.Map, "", "", from.Derive(document.String, "path", path), NewResource(dataFrom, "contents", data))
}

// NewResource returns a resource that holds data.
func NewResource(from *document.Node, key string, data []byte) *document.Node {
	return from.Derive(document.Map, key, "", from.Derive(document.String, "source", dataurl.Encode(data)))
}
