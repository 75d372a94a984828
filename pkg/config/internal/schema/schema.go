// Package schema describes the shape of a config format. From that it checks
// and tidies a document, and merges several.
package schema

import (
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/document"
)

// Type is the shape of a value. The zero Type takes anything, and keeps none of it.
type Type struct {
	Kind document.Kind
	// Unchecked keeps any value as it is.
	Unchecked bool
	Fields    []Field
	Elem      *Type
	// Key names an element of a list. Elements of one name merge; without a Key,
	// lists are joined.
	Key func(*document.Node) string
	// Rule checks a value that has the right shape, and may tidy it. It returns
	// false for one that says nothing, which is dropped.
	Rule func(*Checker, *document.Node) bool
	// Inherits reports whether a later mapping takes the fields that it omits
	// from an earlier one. If it is nil, all do.
	Inherits func(earlier, later *document.Node) bool
}

// Field is a member of a mapping.
type Field struct {
	Name string
	Type *Type
	// Since is the first minor version of the format that has the field.
	Since    int
	Required bool
	// Rival lists of one mapping share their keys: the last list to hold a key has it.
	Rival bool
}

// Any returns the type of a value that its user checks.
func Any() *Type { return &Type{Unchecked: true} }

// Ignored returns fields that may be there, and are dropped.
func Ignored(names ...string) []Field {
	fields := make([]Field, len(names))
	for i, name := range names {
		fields[i] = Opt(name, &Type{})
	}
	return fields
}

// Text returns the type of a string.
func Text() *Type { return &Type{Kind: document.String} }

// Int returns the type of a whole number.
func Int() *Type { return &Type{Kind: document.Number} }

// Bool returns the type of true and false.
func Bool() *Type { return &Type{Kind: document.Bool} }

// Object returns the type of a mapping.
func Object(fields ...Field) *Type { return &Type{Kind: document.Map, Fields: fields} }

// List returns the type of a list that merges by joining.
func List(elem *Type) *Type { return &Type{Kind: document.List, Elem: elem} }

// Set returns the type of a list of strings that merges as a union.
func Set(elem *Type) *Type {
	return &Type{Kind: document.List, Elem: elem, Key: (*document.Node).Str}
}

// Keyed returns the type of a list of mappings that the field key tells apart.
func Keyed(key string, elem *Type) *Type {
	return &Type{Kind: document.List, Elem: elem, Key: func(n *document.Node) string { return n.Get(key).Str() }}
}

// With gives t its Rule.
func (t *Type) With(rule func(*Checker, *document.Node) bool) *Type {
	t.Rule = rule
	return t
}

// Opt returns a field that may be omitted.
func Opt(name string, t *Type) Field { return Field{Name: name, Type: t} }

// Req returns a field that must be there.
func Req(name string, t *Type) Field { return Field{Name: name, Type: t, Required: true} }

// From returns f as a field that came with a minor version.
func (f Field) From(minor int) Field {
	f.Since = minor
	return f
}

// AsRival returns f as a Rival.
func (f Field) AsRival() Field {
	f.Rival = true
	return f
}

// Extend returns a copy of t in which the mapping at a dotted path has more
// fields, or other ones of the same names. Lists on the way need no mention.
func (t *Type) Extend(path string, fields ...Field) *Type {
	c := *t
	c.Fields = slices.Clone(t.Fields)
	switch name, rest, _ := strings.Cut(path, "."); {
	case t.Kind == document.List:
		c.Elem = t.Elem.Extend(path, fields...)
	case path == "":
		c.Fields = slices.DeleteFunc(c.Fields, func(old Field) bool {
			return slices.ContainsFunc(fields, func(f Field) bool { return f.Name == old.Name })
		})
		c.Fields = append(c.Fields, fields...)
	default:
		f := c.field(name)
		f.Type = f.Type.Extend(rest, fields...)
	}
	return &c
}

// At returns the type of the field called name.
func (t *Type) At(name string) *Type { return t.field(name).Type }

func (t *Type) field(name string) *Field {
	for i := range t.Fields {
		if t.Fields[i].Name == name {
			return &t.Fields[i]
		}
	}
	return nil
}
