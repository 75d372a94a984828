package uses

import (
	"maps"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxReads is in how many ways one unit may call a script, a function or a loop's body. Further calls are passed over.
const maxReads = 16

// scriptCache holds what was worked out from the contents of files.
type scriptCache struct {
	parsed map[string]*script
	// sources has a source for each file and each way of calling it.
	sources   map[[2]string]*source
	variables map[string]map[string]string
}

func newScriptCache() scriptCache {
	return scriptCache{map[string]*script{}, map[[2]string]*source{}, map[string]map[string]string{}}
}

// script is a program's text, and its syntax if it is for a shell.
type script struct {
	text   string
	syntax *syntax.File
	// variables has the names that it expands, and takesArguments says that those include $1 or the like.
	variables      map[string]bool
	takesArguments bool
}

func parseShell(text string) *script {
	s := &script{text: text, variables: map[string]bool{}}
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		return s
	}
	s.syntax = file
	syntax.Walk(file, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.ParamExp:
			if n.Param != nil {
				s.variables[n.Param.Value] = true
				s.takesArguments = s.takesArguments || strings.ContainsAny(n.Param.Value[:1], "123456789@*")
			}
		case *syntax.WordIter:
			s.takesArguments = s.takesArguments || !n.InPos.IsValid()
		}
		return true
	})
	return s
}

// parseInline reads the string of an eval or of sh -c. Such a string may hold itself, so after many it stays mere text.
func (p *process) parseInline(text string) *script {
	if p.budget.inline++; p.budget.inline > maxReads*maxReads {
		return &script{text: text}
	}
	return parseShell(strings.ReplaceAll(text, unknown, "${UNKNOWN}"))
}

// parse reads a declared program. One with no #! line is taken for a shell's.
func (x *Index) parse(file string) *script {
	if s := x.scripts.parsed[file]; s != nil {
		return s
	}
	s := &script{text: x.files.text(file)}
	first, _, _ := strings.Cut(s.text, "\n")
	isShell := func(word string) bool { return slices.Contains(shells, path.Base(word)) }
	if line, named := strings.CutPrefix(first, "#!"); named && slices.ContainsFunc(strings.Fields(line), isShell) ||
		!named && !slices.Contains([]string{".py", ".js", ".rb", ".pl", ".php"}, path.Ext(file)) {
		s = parseShell(s.text)
	}
	x.scripts.parsed[file] = s
	return s
}

// readOnce calls the source of a declared file. It has read make that source, unless an earlier call had the same key.
func (p *process) readOnce(file, key string, read func(inner *process)) {
	callee := p.scripts.sources[[2]string{file, key}]
	if callee == nil {
		if p.budget.running[file] || p.budget.reads[file] >= maxReads {
			return
		}
		callee = &source{file: file}
		inner := *p
		inner.source, inner.endless = callee, false
		p.budget.running[file] = true
		p.budget.reads[file]++
		read(&inner)
		delete(p.budget.running, file)
		p.scripts.sources[[2]string{file, key}] = callee
	}
	p.call(callee)
}

// readText records the paths that a declared file has in its text, as a config does that names a certificate.
func (p *process) readText(word string) {
	if file := p.files.find(word); file != "" && !p.budget.running[file] {
		p.readOnce(file, "text", func(inner *process) { inner.mentionLines(p.files.text(file)) })
	}
}

func (p *process) mentionLines(text string) {
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			p.mention(line)
		}
	}
}

// runScript reads a declared program. Only what may change its paths tells one
// call from another, so that units which share a script also share the work.
func (p *process) runScript(file string, args []string) {
	s := p.parse(file)
	if !s.takesArguments {
		args = nil
	}
	caller := *p
	caller.env = maps.Clone(p.env)
	maps.DeleteFunc(caller.env, func(name, value string) bool { return !s.variables[name] && !strings.Contains(value, "/") })
	key := append([]string{p.dir}, args...)
	for _, name := range slices.Sorted(maps.Keys(caller.env)) {
		key = append(key, name+"="+caller.env[name])
	}
	caller.readOnce(file, strings.Join(key, "\n"), func(inner *process) { inner.runShell(s, append([]string{file}, args...)) })
}

// runShell reads a script whose $0, $1 and so on are argv. Of one that is in
// another language, or that cannot be parsed, only the plain paths are known.
func (p *process) runShell(s *script, argv []string) {
	if s.syntax == nil {
		p.mentionLines(s.text)
		if rebootCall().MatchString(s.text) {
			p.reboot()
		}
		return
	}
	sh := &shell{process: *p, argv: argv, functions: map[string]*syntax.Stmt{}, walks: map[syntax.Node]int{}}
	sh.env = maps.Clone(p.env)
	first := len(p.source.uses)
	sh.walk(s.syntax)
	// A variable that holds the path of an output does not make that an input.
	written := map[string]bool{}
	for _, file := range p.source.outputs {
		written[file] = true
	}
	kept := slices.DeleteFunc(p.source.uses[first:], func(u use) bool { return !u.isRead() && written[canonical(u.path)] })
	p.source.uses = p.source.uses[:first+len(kept)]
}
