package uses

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// shell follows a script from top to bottom, and keeps the variables whose values are plain.
type shell struct {
	process
	// argv holds $0, $1 and so on.
	argv      []string
	functions map[string]*syntax.Stmt
	// walks counts the times that a body was read.
	walks map[syntax.Node]int
	// inLoop is set inside a while loop, whose rounds may each see other arguments.
	inLoop bool
}

func (sh *shell) walk(node syntax.Node) { syntax.Walk(node, sh.visit) }

func (sh *shell) walkAll(statements []*syntax.Stmt) {
	for _, s := range statements {
		sh.walk(s)
	}
}

// again reports whether a body may be read once more, which bounds recursion and nested loops.
func (sh *shell) again(body syntax.Node) bool {
	sh.walks[body]++
	return sh.walks[body] <= maxReads
}

// visit handles one node, and reports whether its children are still to be read.
func (sh *shell) visit(node syntax.Node) bool {
	switch n := node.(type) {
	case *syntax.FuncDecl:
		if n.Name != nil {
			sh.functions[n.Name.Value] = n.Body
		}
	case *syntax.CallExpr:
		sh.simpleCommand(n)
	case *syntax.Assign:
		sh.assign(n)
	case *syntax.Redirect:
		sh.redirect(n)
		return true
	case *syntax.CmdSubst:
		sh.subshell(n.Stmts)
	case *syntax.Subshell:
		sh.subshell(n.Stmts)
	case *syntax.UnaryTest:
		if word, ok := n.X.(*syntax.Word); ok {
			sh.note(sh.text(word), use{link: Touched})
		}
		return true
	case *syntax.CaseClause:
		sh.caseClause(n)
	case *syntax.ForClause:
		return sh.forClause(n)
	case *syntax.WhileClause:
		sh.walkAll(n.Cond)
		endless, inLoop := sh.endless, sh.inLoop
		sh.endless, sh.inLoop = endless || !n.Until && len(n.Cond) == 1 && alwaysSucceeds(n.Cond[0]), true
		sh.walkAll(n.Do)
		sh.endless, sh.inLoop = endless, inLoop
	default:
		return true
	}
	return false
}

func alwaysSucceeds(s *syntax.Stmt) bool {
	call, ok := s.Cmd.(*syntax.CallExpr)
	return ok && len(call.Args) > 0 && slices.Contains([]string{"true", ":", "sleep"}, path.Base(call.Args[0].Lit()))
}

func (sh *shell) subshell(statements []*syntax.Stmt) {
	dir := sh.dir
	sh.walkAll(statements)
	sh.dir = dir
}

func (sh *shell) assign(a *syntax.Assign) {
	if a.Name == nil || a.Naked {
		return
	}
	var values []string
	if a.Value != nil {
		sh.walk(a.Value)
		values = append(values, sh.text(a.Value))
	}
	if a.Array != nil {
		for _, element := range a.Array.Elems {
			values = append(values, sh.text(element.Value))
		}
	}
	value := strings.Join(values, " ")
	// Another branch may assign another path, and the variable keeps only the last.
	sh.mention(value)
	if a.Append {
		if a.Array != nil {
			value = " " + value
		}
		value = sh.env[a.Name.Value] + value
	}
	if len(value) > maxWord {
		value = unknown
	}
	sh.env[a.Name.Value] = value
}

func (sh *shell) redirect(r *syntax.Redirect) {
	switch r.Op {
	case syntax.RdrIn, syntax.RdrInOut:
		sh.read(sh.text(r.Word))
	case syntax.RdrOut, syntax.AppOut, syntax.RdrAll, syntax.AppAll:
		sh.write(sh.text(r.Word))
	}
}

func (sh *shell) simpleCommand(call *syntax.CallExpr) {
	for _, a := range call.Assigns {
		sh.assign(a)
	}
	var argv []string
	for _, word := range call.Args {
		sh.walk(word)
		argv = append(argv, sh.fields(word)...)
	}
	if len(argv) == 0 {
		return
	}
	switch name, args := argv[0], argv[1:]; {
	case sh.functions[name] != nil:
		if body := sh.functions[name]; sh.again(body) {
			outer := sh.argv
			sh.argv = append([]string{sh.variable("0")}, args[:min(len(args), maxArguments)]...)
			sh.walk(body)
			sh.argv = outer
		} else {
			sh.arguments("", args)
		}
	case name == "cd" || name == "pushd":
		if sh.dir = sh.resolve(append(operands(args), sh.env["HOME"])[0]); strings.Contains(sh.dir, "*") {
			sh.dir = ""
		}
	case name == "shift" && len(sh.argv) > 1:
		sh.argv = slices.Concat(sh.argv[:1], sh.argv[2:])
	case name == "read":
		for _, variable := range operands(args) {
			delete(sh.env, variable)
		}
	case (name == "." || name == "source") && len(args) > 0:
		if file := sh.files.findProgram(sh.note(args[0], use{link: Beneath})); file != "" {
			sh.include(sh.parse(file))
		}
	case name == "eval" || name == "trap" && len(args) > 0:
		if name == "trap" {
			args = args[:1]
		}
		sh.include(sh.parseInline(strings.Join(args, " ")))
	default:
		sh.command(argv)
	}
}

// include reads a script that shares this one's variables and functions.
func (sh *shell) include(s *script) {
	if s.syntax == nil {
		sh.mentionLines(s.text)
	} else if sh.again(s.syntax) {
		sh.walk(s.syntax)
	}
}

// caseClause reads only the branch that a known word takes, as in `case "$1" in start)`.
func (sh *shell) caseClause(c *syntax.CaseClause) {
	sh.walk(c.Word)
	word := sh.text(c.Word)
	// A variable may have another value in another branch or round, so only an argument counts as known.
	known := isArgument(c.Word) && !strings.ContainsAny(word, unknown+"/") && !sh.inLoop
	for _, item := range c.Items {
		matches := slices.ContainsFunc(item.Patterns, func(pattern *syntax.Word) bool {
			ok, _ := path.Match(strings.ReplaceAll(sh.text(pattern), unknown, "*"), word)
			return ok
		})
		if matches || !known {
			sh.walkAll(item.Stmts)
		}
		if matches && known {
			if item.Op == syntax.Break {
				return
			}
			known = false
		}
	}
}

// isArgument reports whether a word is just $1 or the like, with or without quotes or a default.
func isArgument(word *syntax.Word) bool {
	parts := word.Parts
	if quoted, ok := parts[0].(*syntax.DblQuoted); ok && len(parts) == 1 {
		parts = quoted.Parts
	}
	if len(parts) != 1 {
		return false
	}
	param, ok := parts[0].(*syntax.ParamExp)
	return ok && param.Param != nil && strings.Trim(param.Param.Value, "0123456789") == ""
}

// forClause reads the body once for each item, as far as it may. It reports whether the loop is of another kind.
func (sh *shell) forClause(c *syntax.ForClause) bool {
	loop, ok := c.Loop.(*syntax.WordIter)
	if !ok {
		return true
	}
	var items []string
	for _, word := range loop.Items {
		sh.walk(word)
		items = append(items, sh.fields(word)...)
	}
	if !loop.InPos.IsValid() && len(sh.argv) > 0 {
		items = sh.argv[1:]
	}
	if len(items) == 0 {
		items = []string{unknown}
	}
	for _, item := range items {
		if sh.env[loop.Name.Value] = item; sh.again(c) {
			sh.walkAll(c.Do)
		} else {
			sh.read(item)
		}
	}
	return false
}
