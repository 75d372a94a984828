package uses

import (
	"path"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxWord bounds a word, since a few assignments can double one again and again.
	maxWord = 8 << 10
	// maxArguments bounds those of a function, for the same reason.
	maxArguments = 256
	// fieldBreak marks where the shell would split a word.
	fieldBreak = "\x01"
)

// text gives the value of a word that the shell does not split.
func (sh *shell) text(word *syntax.Word) string {
	if word == nil {
		return ""
	}
	return strings.ReplaceAll(sh.expand(word.Parts, true), fieldBreak, " ")
}

// fields gives the arguments that a word becomes.
func (sh *shell) fields(word *syntax.Word) []string {
	return strings.FieldsFunc(sh.expand(word.Parts, false), func(r rune) bool { return r == rune(fieldBreak[0]) })
}

func (sh *shell) expand(parts []syntax.WordPart, quoted bool) string {
	var word strings.Builder
	for i, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text := part.Value
			if i == 0 && (text == "~" || strings.HasPrefix(text, "~/")) {
				text = sh.variable("HOME") + text[1:]
			}
			word.WriteString(strings.ReplaceAll(text, `\`, ""))
		case *syntax.SglQuoted:
			word.WriteString(part.Value)
		case *syntax.DblQuoted:
			word.WriteString(sh.expand(part.Parts, true))
		case *syntax.ParamExp:
			value := sh.parameter(part)
			if !quoted || part.Index != nil {
				value = strings.Join(strings.Fields(value), fieldBreak)
			}
			word.WriteString(value)
		case *syntax.CmdSubst:
			word.WriteString(sh.output(part.Stmts))
		default:
			word.WriteString(unknown)
		}
		if word.Len() > maxWord && len(parts) > 1 {
			return unknown
		}
	}
	return word.String()
}

func (sh *shell) variable(name string) string {
	switch name {
	case "@", "*":
		return strings.Join(sh.argv[min(1, len(sh.argv)):], fieldBreak)
	case "BASH_SOURCE":
		name = "0"
	case "PWD":
		if sh.dir != "" {
			return sh.dir
		}
	}
	if i, err := strconv.Atoi(name); err == nil {
		if i < len(sh.argv) {
			return unexpanded().ReplaceAllString(sh.argv[i], unknown)
		}
		return ""
	}
	if value, known := sh.env[name]; known {
		return value
	}
	return unknown
}

// parameter knows a variable, its default, and ${NAME%/*}.
func (sh *shell) parameter(p *syntax.ParamExp) string {
	if p.Param == nil || p.Excl || p.Length || p.Slice != nil || p.Repl != nil {
		return unknown
	}
	value := sh.variable(p.Param.Value)
	if p.Exp == nil {
		return value
	}
	switch p.Exp.Op {
	case syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.AssignUnset, syntax.AssignUnsetOrNull:
		if value == unknown || value == "" {
			value = sh.text(p.Exp.Word)
		}
		if p.Exp.Op == syntax.AssignUnset || p.Exp.Op == syntax.AssignUnsetOrNull {
			sh.env[p.Param.Value] = value
		}
		return value
	case syntax.ErrorUnset, syntax.ErrorUnsetOrNull:
		return value
	case syntax.RemSmallSuffix:
		if path.IsAbs(value) && sh.text(p.Exp.Word) == "/*" {
			return path.Dir(value)
		}
	}
	return unknown
}

// output knows the commands by which a script finds its own directory, such as $(cd "$(dirname "$0")" && pwd).
func (sh *shell) output(statements []*syntax.Stmt) string {
	if len(statements) == 0 {
		return unknown
	}
	command := statements[0].Cmd
	for chain, ok := command.(*syntax.BinaryCmd); ok && chain.Op == syntax.AndStmt; chain, ok = command.(*syntax.BinaryCmd) {
		command = chain.X.Cmd
	}
	call, ok := command.(*syntax.CallExpr)
	if !ok || len(call.Args) == 0 {
		return unknown
	}
	last := func() string { return sh.text(call.Args[len(call.Args)-1]) }
	switch call.Args[0].Lit() {
	case "pwd":
		return sh.variable("PWD")
	case "cd", "realpath", "readlink":
		if file := last(); path.IsAbs(file) {
			return file
		}
	case "dirname":
		if file := last(); path.IsAbs(file) {
			return path.Dir(file)
		}
	}
	return unknown
}
