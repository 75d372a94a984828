package schema

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/document"
)

// Checker holds a document against a Type.
type Checker struct {
	*document.Report
	// Minor is the minor version of the format that the document declares.
	Minor int
	// SnakeCase expects keys as Butane spells them.
	SnakeCase bool
	// ShapeOnly skips rules and repeats, for a document that is yet to be translated.
	ShapeOnly bool

	snakeNames map[string]string
}

// Check reports what is wrong with n and tidies it in place: keys and scalars
// get one spelling, and what is unknown, null or empty goes. It returns false
// if nothing of n is left.
func (c *Checker) Check(t *Type, n *document.Node) bool {
	if t.Kind == document.Null || n.Kind == document.Null || c.Full() {
		return t.Unchecked && n.Kind != document.Null
	}
	failures := c.Failures()
	switch t.Kind {
	case document.Map:
		c.object(t, n)
	case document.List:
		c.list(t, n)
	default:
		c.scalar(t, n)
	}
	if c.Failures() > failures || t.Rule != nil && !c.ShapeOnly && !t.Rule(c, n) {
		return false
	}
	return t.Kind < document.List || len(n.Kids) > 0
}

func (c *Checker) scalar(t *Type, n *document.Node) {
	ok := n.Kind < document.List
	switch {
	case ok && t.Kind == document.Bool:
		var value bool
		value, ok = document.ParseBool(strings.TrimSpace(n.Text))
		n.Text = strconv.FormatBool(value)
	case ok && t.Kind == document.Number:
		if _, ok = n.Int(); !ok {
			c.Errorf(n, "expected a whole number")
			return
		}
	}
	if !ok {
		c.mismatch(t, n)
		return
	}
	n.Kind = t.Kind
}

func (c *Checker) mismatch(t *Type, n *document.Node) {
	hint := ""
	switch {
	case t.Kind == document.String && n.Kind == document.Map:
		hint = `; put quotes around text that holds ": "`
	case t.Kind == document.List && n.Kind == document.Map:
		hint = `; each element begins with "- "`
	case t.Kind == document.Map && len(t.Fields) > 0:
		hint = "; it has keys such as " + c.spell(t.Fields[0].Name)
	}
	c.Errorf(n, "expected %s, found %s%s", t.Kind, n.Kind, hint)
}

func (c *Checker) list(t *Type, n *document.Node) {
	switch {
	case n.Kind == document.List:
	case n.Empty():
		n.Kids = nil
	case n.Kind == document.String && t.Elem.Kind == document.String:
		n.Kids = []*document.Node{n.As("")}
	default:
		c.mismatch(t, n)
		return
	}
	n.Kind, n.Text = document.List, ""
	n.Kids = slices.DeleteFunc(n.Kids, func(kid *document.Node) bool { return !c.Check(t.Elem, kid) })
	if t.Key != nil && !c.ShapeOnly && len(n.Kids) > 1 {
		c.unique(t, n, make(map[string]*document.Node, len(n.Kids)))
	}
}

// unique drops repeats in the list n, and reports those that differ.
func (c *Checker) unique(t *Type, n *document.Node, seen map[string]*document.Node) {
	n.Kids = slices.DeleteFunc(n.Kids, func(kid *document.Node) bool {
		key := t.Key(kid)
		first := seen[key]
		switch {
		case key == "":
			return false
		case first == nil:
			seen[key] = kid
			return false
		case kid.Kind == document.Map && !same(first, kid):
			c.Errorf(kid, "declared twice: first as %s on line %d", first.Path(), first.Line)
		case kid.Kind == document.Map:
			c.Warnf(kid, "repeats %s", first.Path())
		}
		return true
	})
}

func same(a, b *document.Node) bool { return bytes.Equal(a.JSON(), b.JSON()) }

func (c *Checker) object(t *Type, n *document.Node) {
	if n.Kind != document.Map && !n.Empty() {
		c.mismatch(t, n)
		return
	} else if n.Kind != document.Map {
		n.Kind, n.Kids = document.Map, nil
	}
	failures := c.Failures()
	var room [16]*document.Node
	values := append(room[:0], make([]*document.Node, len(t.Fields))...)
	var unknown []*document.Node
	for _, kid := range n.Kids {
		if i := c.fieldIndex(t, kid.Key); i < 0 {
			unknown = append(unknown, kid)
		} else {
			c.repeatedKey(values[i], kid)
			kid.Key, values[i] = t.Fields[i].Name, kid
		}
	}
	for _, kid := range unknown {
		c.unknownKey(t, n, kid)
	}
	n.Kids = n.Kids[:0]
	for i, kid := range values {
		if kid != nil && c.supported(&t.Fields[i], kid) && c.Check(t.Fields[i].Type, kid) {
			n.Kids = append(n.Kids, kid)
		}
	}
	if c.Failures() == failures {
		c.required(t, n)
		c.rivals(t, n)
	}
}

func (c *Checker) fieldIndex(t *Type, key string) int {
	for i := range t.Fields {
		if name := c.spell(t.Fields[i].Name); len(name) == len(key) && (name == key || strings.EqualFold(name, key)) {
			return i
		}
	}
	return -1
}

// spell returns the name of a field as the document's format has it.
func (c *Checker) spell(name string) string {
	if !c.SnakeCase {
		return name
	}
	if c.snakeNames == nil {
		c.snakeNames = map[string]string{}
	}
	if c.snakeNames[name] == "" {
		c.snakeNames[name] = document.SnakeCase(name)
	}
	return c.snakeNames[name]
}

// repeatedKey lets the last of two values count, as other readers do, unless
// that would lose a whole section.
func (c *Checker) repeatedKey(first, second *document.Node) {
	switch {
	case first == nil:
	case first.Kind >= document.List && !first.Empty() && !same(first, second):
		c.Errorf(second, "the key is also on line %d; join the two", first.Line)
	default:
		c.Ignoref(second, "the key is also on line %d; the last one counts", first.Line)
	}
}

func (c *Checker) supported(f *Field, n *document.Node) bool {
	if f.Since > c.Minor && !n.Empty() {
		c.Ignoref(n, "ignored: it needs Ignition spec 3.%d or later", f.Since)
	}
	return f.Since <= c.Minor
}

func (c *Checker) required(t *Type, n *document.Node) {
	for i := range t.Fields {
		if f := &t.Fields[i]; f.Required && n.Get(f.Name).Empty() {
			c.Errorf(n, "%s is missing", c.spell(f.Name))
		}
	}
}

func (c *Checker) rivals(t *Type, n *document.Node) {
	if c.ShapeOnly {
		return
	}
	var fields []*Field
	for i := range t.Fields {
		if f := &t.Fields[i]; f.Rival && n.Get(f.Name) != nil {
			fields = append(fields, f)
		}
	}
	if len(fields) < 2 {
		return
	}
	seen := map[string]*document.Node{}
	for _, f := range fields {
		for _, kid := range n.Get(f.Name).Kids {
			if first := seen[f.Type.Key(kid)]; first != nil {
				c.Errorf(kid, "conflicts with %s on line %d", first.Path(), first.Line)
			}
			seen[f.Type.Key(kid)] = kid
		}
	}
}
