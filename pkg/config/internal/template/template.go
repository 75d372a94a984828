// Package template fills a host's values into text that has the syntax of Go's templates.
//
// It evaluates the parse tree itself. The executor in text/template calls methods by
// name, which keeps the linker from dropping any, and so makes the binary half as large again.
package template

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"text/template/parse"
)

// Values is what a template may read: .name, .labels and .vars.
type Values struct {
	Name         string
	Labels, Vars map[string]string
}

// Only returns those of v that reads names, in the way of [Template.Reads].
func (v Values) Only(reads map[string]bool) Values {
	only := func(name string, all map[string]string) (kept map[string]string) {
		kept = maps.Clone(all)
		maps.DeleteFunc(kept, func(key, _ string) bool { return !reads[name] && !reads[name+"."+key] })
		return kept
	}
	if !reads["name"] {
		v.Name = ""
	}
	return Values{v.Name, only("labels", v.Labels), only("vars", v.Vars)}
}

// Template is checked text.
type Template struct {
	text string
	root *parse.ListNode
	// Reads names each value that the template may read: "name", or a key such as
	// "vars.ip". A bare "labels" or "vars" stands for all of its keys.
	Reads map[string]bool
}

// Parse checks text. Its errors name a line, and quote no more than a word of an action.
func Parse(text string) (*Template, error) {
	const name = "template"
	tree, trees := parse.New(name), map[string]*parse.Tree{}
	tree.Mode = parse.SkipFuncCheck
	if _, err := tree.Parse(text, "", "", trees); err != nil {
		line, cause, _ := strings.Cut(strings.TrimPrefix(err.Error(), "template: "+name+":"), ": ")
		return nil, fmt.Errorf("line %s of the template: %s", line, cause)
	}
	if delete(trees, name); len(trees) > 0 {
		return nil, errors.New("define and block are not supported in a template")
	}
	t := &Template{text: text, root: tree.Root, Reads: map[string]bool{}}
	return t, t.check(tree.Root, true)
}

func (t *Template) errorAt(n parse.Node, err error) error {
	return fmt.Errorf("line %d of the template: %w", 1+strings.Count(t.text[:n.Position()], "\n"), err)
}

// check refuses what cannot be evaluated, and fills in t.Reads. atTop says that the dot is the host.
func (t *Template) check(n parse.Node, atTop bool) error {
	switch n := n.(type) {
	case *parse.ListNode:
		if n != nil {
			return t.checkAll(atTop, n.Nodes...)
		}
	case *parse.ActionNode:
		return t.check(n.Pipe, atTop)
	case *parse.IfNode:
		return t.checkAll(atTop, n.Pipe, n.List, n.ElseList)
	case *parse.WithNode:
		return errors.Join(t.checkAll(atTop, n.Pipe, n.ElseList), t.check(n.List, false))
	case *parse.RangeNode:
		return errors.Join(t.checkAll(atTop, n.Pipe, n.ElseList), t.check(n.List, false))
	case *parse.PipeNode:
		for _, command := range n.Cmds {
			if err := t.checkCommand(command, atTop); err != nil {
				return err
			}
		}
	case *parse.ChainNode:
		return t.check(n.Node, atTop)
	case *parse.IdentifierNode:
		if _, ok := functions[n.Ident]; !ok {
			return t.errorAt(n, errNoFunction(n.Ident))
		}
	case *parse.DotNode, *parse.FieldNode, *parse.VariableNode:
		if path, ok := hostPath(n, atTop); ok {
			return t.noteRead(n, path)
		}
	case *parse.TextNode:
		if at := jinjaStatement().FindIndex(n.Text); at != nil {
			return t.errorAt(&parse.TextNode{Pos: n.Pos + parse.Pos(at[0])}, errJinja)
		}
	case *parse.StringNode, *parse.NumberNode, *parse.BoolNode:
	default:
		return t.errorAt(n, errors.New("template, break, continue and nil are not supported"))
	}
	return nil
}

func (t *Template) checkAll(atTop bool, nodes ...parse.Node) error {
	for _, n := range nodes {
		if err := t.check(n, atTop); err != nil {
			return err
		}
	}
	return nil
}

// checkCommand knows that `index .labels "a/b"` reads one label, and not all of them.
func (t *Template) checkCommand(command *parse.CommandNode, atTop bool) error {
	if name := command.Args[0].String(); len(command.Args) == 3 && (name == "index" || name == "hasKey") {
		path, ofHost := hostPath(command.Args[1], atTop)
		if key, ok := command.Args[2].(*parse.StringNode); ok && ofHost {
			return t.noteRead(command, append(slices.Clone(path), key.Text))
		}
	}
	return t.checkAll(atTop, command.Args...)
}

// hostPath returns the keys by which n leads down from the host, if it starts there.
func hostPath(n parse.Node, atTop bool) ([]string, bool) {
	switch n := n.(type) {
	case *parse.DotNode:
		return nil, atTop
	case *parse.FieldNode:
		return n.Ident, atTop
	case *parse.VariableNode:
		return n.Ident[1:], n.Ident[0] == "$"
	}
	return nil, false
}

func (t *Template) noteRead(n parse.Node, path []string) error {
	switch {
	case len(path) == 0:
		t.Reads["name"], t.Reads["labels"], t.Reads["vars"] = true, true, true
	case path[0] == "name":
		t.Reads["name"] = true
	case path[0] != "labels" && path[0] != "vars":
		return t.errorAt(n, errNoField(path[0]))
	default:
		t.Reads[strings.Join(path[:min(2, len(path))], ".")] = true
	}
	return nil
}

func errNoField(name string) error {
	return fmt.Errorf("there is no .%s; a template has .name, .labels and .vars", name)
}

func errNoFunction(name string) error {
	example := ".vars." + name
	if name == "name" || name == "labels" || name == "vars" {
		example = "." + name
	}
	return fmt.Errorf("there is no function %q; a value begins with a dot, as in %s, and the functions are %s",
		name, example, strings.Join(slices.Sorted(maps.Keys(functions)), ", "))
}

// Go's syntax takes Jinja's statements for text, so both sides of a condition would be written.
var (
	jinjaStatement = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`\{%[-+]?\s*(if|elif|else|endif|for|endfor|set|raw|include)[\s%-]`)
	})
	errJinja = errors.New(`this is Jinja's syntax; write {{ if ... }} or {{ range ... }} with {{ end }}, or {{ "{%" }} to keep it as text`)
)
