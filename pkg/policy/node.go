package policy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// maxNodes bounds the values read from one document, however its aliases multiply them.
const maxNodes = 200_000

// decoder walks a YAML tree and keeps the first fault, with its line.
type decoder struct {
	source string
	nodes  int
	err    error
}

func (d *decoder) fail(n *yaml.Node, format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf("cannot read policy %s:%d: %s", d.source, n.Line, fmt.Sprintf(format, args...))
	}
}

// enter follows an alias. It gives nil for a null, and after any fault.
func (d *decoder) enter(n *yaml.Node) *yaml.Node {
	if d.nodes++; d.nodes > maxNodes {
		d.fail(n, "it has more than %d values", maxNodes)
	}
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if d.err != nil || n.Tag == "!!null" {
		return nil
	}
	return n
}

// fields maps each key of a mapping to what reads its value.
type fields map[string]func(*yaml.Node)

// object reads a mapping. Keys match in any letter case, and an unknown one is a fault.
func (d *decoder) object(n *yaml.Node, what string, known fields) {
	d.pairs(n, what, func(key, value *yaml.Node) {
		if read, ok := known[key.Value]; ok {
			read(value)
			return
		}
		var names []string
		for name, read := range known {
			if strings.EqualFold(name, key.Value) {
				read(value)
				return
			}
			names = append(names, name)
		}
		slices.Sort(names)
		d.fail(key, "unknown key %q in %s: use %s", key.Value, what, strings.Join(names, ", "))
	})
}

// pairs visits each key once: the mapping's own, then those that "<<" merges in.
func (d *decoder) pairs(n *yaml.Node, what string, visit func(key, value *yaml.Node)) {
	owner := map[string]int{}
	queue := []*yaml.Node{n}
	for at := 0; at < len(queue); at++ {
		m := d.enter(queue[at])
		if m == nil {
			continue
		}
		if m.Kind != yaml.MappingNode {
			d.fail(m, "%s must be a mapping", what)
			return
		}
		for i := 0; i+1 < len(m.Content) && d.err == nil; i += 2 {
			key, value := m.Content[i], m.Content[i+1]
			d.enter(key)
			name := strings.ToLower(key.Value)
			first, seen := owner[name]
			switch {
			case key.Tag == "!!merge":
				queue = append(queue, d.items(value)...)
			case !seen:
				owner[name] = at
				visit(key, value)
			case first == at:
				d.fail(key, "%s has the key %q twice", what, key.Value)
			}
		}
	}
}

// items reads a list, of which one item may stand alone.
func (d *decoder) items(n *yaml.Node) []*yaml.Node {
	switch n = d.enter(n); {
	case n == nil:
		return nil
	case n.Kind != yaml.SequenceNode:
		return []*yaml.Node{n}
	}
	d.nodes += len(n.Content)
	return n.Content
}

// list reads each item. An empty list gives an empty slice, and a null gives nil.
func list[T any](d *decoder, n *yaml.Node, read func(*yaml.Node) T) []T {
	if d.enter(n) == nil {
		return nil
	}
	items := d.items(n)
	out := make([]T, 0, len(items))
	for _, item := range items {
		out = append(out, read(item))
	}
	return out
}

// filled reads a list that would mean nothing if it were empty.
func filled[T any](d *decoder, n *yaml.Node, what string, read func(*yaml.Node) T) []T {
	out := list(d, n, read)
	if len(out) == 0 {
		d.fail(n, "%s is empty", what)
	}
	return out
}

func (d *decoder) text(n *yaml.Node) string {
	if n = d.enter(n); n == nil {
		return ""
	}
	if n.Kind != yaml.ScalarNode {
		d.fail(n, "expected a single value; put text with { or [ in quotes")
	}
	if strings.ContainsRune(n.Value, 0) {
		d.fail(n, "a value holds a NUL byte")
	}
	return n.Value
}

func (d *decoder) flag(n *yaml.Node) bool {
	return choice(d, n, "truth value", "true", "false") == "true"
}

func (d *decoder) duration(n *yaml.Node) time.Duration {
	text := d.text(n)
	v, err := time.ParseDuration(text)
	if err != nil || v < 0 {
		d.fail(n, "%s is not a duration such as 30s or 2m", strconv.Quote(text))
	}
	return v
}

// choice reads one of a few words, in any letter case.
func choice[T ~string](d *decoder, n *yaml.Node, what string, words ...T) T {
	text := d.text(n)
	names := make([]string, len(words))
	for i, word := range words {
		if strings.EqualFold(text, string(word)) {
			return word
		}
		names[i] = string(word)
	}
	d.fail(n, "unknown %s %q: use %s", what, text, strings.Join(names, ", "))
	return ""
}
