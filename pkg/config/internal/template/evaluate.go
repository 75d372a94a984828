package template

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template/parse"
)

// The limits keep a small template from holding up a server that fills it in for each host.
const (
	maxOutput = 16 << 20
	maxRounds = 1_000_000
)

var errTooLarge = fmt.Errorf("the result is larger than the limit of %d MiB", maxOutput>>20)

// Execute returns the text with v filled in. A value is never evaluated again.
func (t *Template) Execute(v Values) (string, error) { return t.execute(&evaluator{values: v}) }

// ExecuteForUnit is Execute for a unit file. It refuses a value that would begin
// another line or swallow the next, since that would add or remove a setting.
func (t *Template) ExecuteForUnit(v Values) (string, error) {
	return t.execute(&evaluator{values: v, forUnit: true})
}

func (t *Template) execute(e *evaluator) (string, error) {
	host := value{kind: kindHost}
	e.template, e.variables = t, []variable{{"$", host}}
	err := e.run(t.root, host)
	return e.out.String(), err
}

type evaluator struct {
	template *Template
	values   Values
	forUnit  bool
	// variables has those that are in scope, the innermost last.
	variables []variable
	out       strings.Builder
	rounds    int
}

type variable struct {
	name  string
	value value
}

// A placedError has its line already.
type placedError struct{ error }

func (e *evaluator) run(list *parse.ListNode, dot value) error {
	if list == nil {
		return nil
	}
	defer e.endScope(len(e.variables))
	for _, n := range list.Nodes {
		err := e.runNode(n, dot)
		if err == nil && e.out.Len() > maxOutput {
			err = errTooLarge
		}
		if _, placed := errors.AsType[placedError](err); placed {
			return err
		} else if err != nil {
			return placedError{e.template.errorAt(n, err)}
		}
	}
	return nil
}

func (e *evaluator) endScope(outer int) { e.variables = e.variables[:outer] }

func (e *evaluator) runNode(n parse.Node, dot value) error {
	switch n := n.(type) {
	case *parse.TextNode:
		e.out.Write(n.Text)
	case *parse.ActionNode:
		v, err := e.pipeline(n.Pipe, dot)
		if err != nil || len(n.Pipe.Decl) > 0 {
			return err
		}
		text, err := v.scalar()
		e.out.WriteString(text)
		return err
	case *parse.IfNode:
		return e.branch(&n.BranchNode, dot)
	case *parse.WithNode:
		return e.branch(&n.BranchNode, dot)
	case *parse.RangeNode:
		return e.loop(n, dot)
	}
	return nil
}

// branch runs an if or a with.
func (e *evaluator) branch(n *parse.BranchNode, dot value) error {
	defer e.endScope(len(e.variables))
	v, err := e.pipeline(n.Pipe, dot)
	switch {
	case err != nil:
		return err
	case v.kind == kindMissing:
		return fmt.Errorf("%w; to test for one, use hasKey", v.present())
	case n.NodeType == parse.NodeWith && v.truth():
		// A with asks for a value to print, and "false" is one.
		return e.run(n.List, v)
	}
	holds, err := v.condition()
	switch {
	case err != nil:
		return err
	case holds:
		return e.run(n.List, dot)
	}
	return e.run(n.ElseList, dot)
}

func (e *evaluator) loop(n *parse.RangeNode, dot value) error {
	defer e.endScope(len(e.variables))
	over, err := e.pipeline(n.Pipe, dot)
	if err != nil {
		return err
	}
	keys, elements, err := e.elements(over)
	if err != nil {
		return err
	} else if len(elements) == 0 {
		return e.run(n.ElseList, dot)
	}
	for i, element := range elements {
		if e.rounds++; e.rounds > maxRounds {
			return fmt.Errorf("its loops run more than %d times", maxRounds)
		}
		// One variable takes the element, and two take the key and the element.
		for j, v := range []value{keys[i], element}[2-len(n.Pipe.Decl):] {
			e.variable(n.Pipe.Decl[j].Ident[0]).value = v
		}
		if err := e.run(n.List, element); err != nil {
			return err
		}
	}
	return nil
}

// elements lists what a range goes over. A mapping is in the order of its keys.
func (e *evaluator) elements(over value) (keys, elements []value, err error) {
	if err := over.present(); err != nil {
		return nil, nil, err
	} else if over.kind != kindList && over.kind != kindMap {
		return nil, nil, fmt.Errorf("range needs a list or a mapping, found %s; splitList makes a list of text", over.kind)
	}
	for i, element := range over.list {
		keys, elements = append(keys, numberValue(i)), append(elements, textValue(element))
	}
	for _, key := range slices.Sorted(maps.Keys(over.mapping)) {
		element, err := e.field(over, key)
		if err != nil {
			return nil, nil, err
		}
		keys, elements = append(keys, textValue(key)), append(elements, element)
	}
	return keys, elements, nil
}

// variable finds one by its name. The parser has refused a read of one that is not declared.
func (e *evaluator) variable(name string) *variable {
	for i := range slices.Backward(e.variables) {
		if e.variables[i].name == name {
			return &e.variables[i]
		}
	}
	e.variables = append(e.variables, variable{name, value{kind: kindMissing, text: name}})
	return &e.variables[len(e.variables)-1]
}

func (e *evaluator) pipeline(pipe *parse.PipeNode, dot value) (value, error) {
	var piped []value
	for _, command := range pipe.Cmds {
		v, err := e.command(command.Args, piped, dot)
		if err != nil {
			return value{}, err
		} else if len(v.text) > maxOutput {
			return value{}, errTooLarge
		}
		piped = []value{v}
	}
	for _, declared := range pipe.Decl {
		if pipe.IsAssign {
			e.variable(declared.Ident[0]).value = piped[0]
		} else {
			e.variables = append(e.variables, variable{declared.Ident[0], piped[0]})
		}
	}
	return piped[0], nil
}

// command evaluates a call or a single operand. piped has the last argument, if a pipe gives it.
func (e *evaluator) command(words []parse.Node, piped []value, dot value) (value, error) {
	identifier, isCall := words[0].(*parse.IdentifierNode)
	if !isCall {
		if len(words)+len(piped) > 1 {
			return value{}, errors.New("only a function takes arguments")
		}
		return e.operand(words[0], dot)
	}
	name, operands := identifier.Ident, words[1:]
	f, count := functions[name], len(operands)+len(piped)
	if count < f.least || count > f.most {
		return value{}, fmt.Errorf("%s cannot take %d arguments", name, count)
	}
	args := append(make([]value, len(operands), count), piped...)
	for i := range args {
		var err error
		if i < len(operands) {
			args[i], err = e.operand(operands[i], dot)
		}
		if err == nil && name != "default" {
			err = args[i].present()
		}
		if err != nil || f.call == nil && i == count-1 {
			return args[i], err
		} else if f.call != nil {
			continue
		}
		if holds, err := args[i].condition(); err != nil || holds == (name == "or") {
			return args[i], err
		}
	}
	return f.call(e, args)
}

func (e *evaluator) operand(n parse.Node, dot value) (value, error) {
	switch n := n.(type) {
	case *parse.StringNode:
		return textValue(n.Text), nil
	case *parse.NumberNode:
		return value{kind: kindNumber, text: n.Text}, nil
	case *parse.BoolNode:
		return boolValue(n.True), nil
	case *parse.FieldNode:
		return e.fields(dot, n.Ident)
	case *parse.VariableNode:
		return e.fields(e.variable(n.Ident[0]).value, n.Ident[1:])
	case *parse.PipeNode:
		return e.pipeline(n, dot)
	case *parse.IdentifierNode:
		return e.command([]parse.Node{n}, nil, dot)
	case *parse.ChainNode:
		v, err := e.operand(n.Node, dot)
		if err != nil {
			return value{}, err
		}
		return e.fields(v, n.Field)
	}
	return dot, nil
}

func (e *evaluator) fields(v value, keys []string) (_ value, err error) {
	for _, key := range keys {
		if v, err = e.field(v, key); err != nil {
			return value{}, err
		}
	}
	return v, nil
}

func (e *evaluator) field(of value, key string) (value, error) {
	switch {
	case of.kind == kindMissing:
		return of, nil
	case of.kind == kindMap:
		text, ok := of.mapping[key]
		return e.hostValue(of.text+"."+key, text, ok)
	case of.kind != kindHost:
		return value{}, fmt.Errorf("%s has no .%s; inside range and with, the host is $", of.kind, key)
	case key == "name":
		return e.hostValue(".name", e.values.Name, e.values.Name != "")
	case key == "labels":
		return value{kind: kindMap, text: ".labels", mapping: e.values.Labels}, nil
	case key == "vars":
		return value{kind: kindMap, text: ".vars", mapping: e.values.Vars}, nil
	}
	return value{}, errNoField(key)
}

func (e *evaluator) hostValue(name, text string, present bool) (value, error) {
	switch {
	case !present:
		return value{kind: kindMissing, text: name}, nil
	case e.forUnit && (strings.ContainsAny(text, "\r\n\x00") || strings.HasSuffix(text, `\`)):
		return value{}, fmt.Errorf("%s has a line break or ends in a backslash, so it cannot be a value in a unit", name)
	}
	return textValue(text), nil
}
