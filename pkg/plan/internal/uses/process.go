package uses

import (
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
)

// unknown stands in a word for a part whose value cannot be told.
const unknown = "\x00"

// process is what is known of a command while it runs. What it names goes to its source.
type process struct {
	*Index
	source *source
	// dir is the working directory, or "" if that is not known.
	dir string
	env map[string]string
	// endless is set inside a loop that has no end.
	endless bool
	// budget is shared by all that one unit runs.
	budget *budget
}

// budget keeps scripts that call each other from making endless work.
type budget struct {
	// running has the scripts that are being read, and reads counts the times that each was.
	running map[string]bool
	reads   map[string]int
	// inline counts the strings that were read as scripts.
	inline int
}

func newBudget() *budget { return &budget{running: map[string]bool{}, reads: map[string]int{}} }

// unexpanded matches the variables and the specifiers that are left in a word.
var unexpanded = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{[^}]*\}|\$\w+|%[a-zA-Z]`) })

// resolve gives the absolute path or pattern that a word stands for, or "".
func (p *process) resolve(word string) string {
	if strings.ContainsAny(word, "$%") {
		word = unexpanded().ReplaceAllString(word, unknown)
	}
	if word == "" || word[0] == unknown[0] || word[0] == '-' || strings.Contains(word, "\n") {
		return ""
	}
	word = strings.ReplaceAll(word, unknown, "*")
	switch {
	case path.IsAbs(word):
		return path.Clean(word)
	case p.dir == "" || strings.Contains(word, "://"):
		return ""
	}
	return path.Join(p.dir, word)
}

// note records a use of the path that a word stands for, and gives that path.
func (p *process) note(word string, u use) string {
	if u.path = p.resolve(word); u.path != "" {
		u.from, u.pattern = p.source, hostview.IsGlob(u.path)
		p.source.uses = append(p.source.uses, u)
	}
	return u.path
}

// read records a file or a directory that is read.
func (p *process) read(word string) {
	if file := p.note(word, use{link: Beneath}); file != "" {
		p.readText(file)
	}
}

// readArgument records each path in a word such as --config=/etc/app.conf or -f/a,/b.
func (p *process) readArgument(word string) {
	parts := splitArgument(word)
	for _, part := range parts {
		p.read(part)
	}
	// A path may have spaces, or any of the separators.
	if _, value, _ := strings.Cut(word, "="); len(parts) > 1 {
		for _, whole := range [...]string{word, value} {
			if path.IsAbs(whole) && whole != parts[len(parts)-1] {
				p.read(whole)
			}
		}
	}
}

func splitArgument(word string) []string {
	var parts []string
	for part := range strings.FieldsFuncSeq(strings.ReplaceAll(word, "file://", " "), isSeparator) {
		if len(part) > 2 && part[0] == '-' && part[2] == '/' {
			part = part[2:]
		}
		// What begins with two slashes is the rest of a URL.
		if !strings.HasPrefix(part, "//") {
			parts = append(parts, strings.TrimPrefix(part, "@"))
		}
	}
	return parts
}

func isSeparator(r rune) bool { return strings.ContainsRune(" \t\n\"'=:;,()<>|&`", r) }

// mention records the absolute paths in a text that is not understood any better.
func (p *process) mention(text string) {
	if !strings.Contains(text, "/") {
		return
	}
	for _, word := range splitArgument(text) {
		if word = strings.Trim(word, "[]{}"); path.IsAbs(word) {
			p.note(word, use{link: Mentioned})
		}
	}
}

// write records a file that is made.
func (p *process) write(word string) {
	if file := p.resolve(word); file != "" && !hostview.IsGlob(file) && !hostview.Within(file, "/dev") {
		p.source.outputs = append(p.source.outputs, canonical(file))
		if file == "/proc/sysrq-trigger" {
			p.reboot()
		}
	}
}

func (p *process) reboot() {
	if p.endless {
		p.source.watches = true
	} else {
		p.source.reboots = true
	}
}

// call makes what a declared file does a part of what this process does.
func (p *process) call(callee *source) {
	p.source.callees = append(p.source.callees, callee)
	p.source.watches = p.source.watches || callee.watches
	if callee.reboots {
		p.reboot()
	}
}
