package schema

import (
	"github.com/mcagent/mcagent/pkg/internal/document"
)

// unknownKey warns of a key that t lacks. A misspelling is an error, since what
// it was meant to declare would be removed from the host.
func (c *Checker) unknownKey(t *Type, parent, n *document.Node) {
	if c.Full() {
		return
	}
	for _, f := range t.Fields {
		if !n.Empty() && document.Resembles(n.Key, f.Name) && parent.Find(f.Name) == nil {
			c.Errorf(n, "unknown key; did you mean %q?", c.spell(f.Name))
			return
		}
	}
	for _, f := range t.Fields {
		inner := f.Type
		if inner.Kind == document.List {
			inner = inner.Elem
		}
		if c.fieldIndex(inner, n.Key) >= 0 && n.Kind >= document.List && !n.Empty() {
			c.Ignoref(n, "unknown key, ignored; does it belong under %q?", c.spell(f.Name))
			return
		}
	}
	c.Ignoref(n, "unknown key, ignored")
}
