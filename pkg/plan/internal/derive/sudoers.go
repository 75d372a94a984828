package derive

import (
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/policy"
)

// deriveSudoers needs no action, since sudo reads its files at each use. It refuses a new one that sudo passes over.
func deriveSudoers(c *Context) {
	name, inside := strings.CutPrefix(c.Name, "/etc/sudoers.d/")
	if !inside || c.Undo || c.Op == policy.Remove || c.Next.Stat(c.Name).Type == model.Absent {
		return
	}
	if !strings.ContainsAny(name, "./") && !strings.HasSuffix(name, "~") {
		return
	}
	// An @include line reads a file of any name.
	for _, file := range append(c.Next.Glob("/etc/sudoers.d/*"), "/etc/sudoers") {
		text, _ := c.Next.TryRead(file)
		for line := range strings.Lines(string(text)) {
			words := strings.Fields(line)
			if len(words) == 2 && strings.HasPrefix(words[0][1:], "include") && mayInclude(file, words[1], c.Name) {
				return
			}
		}
	}
	c.passedOver("sudo", "sudo will ignore it, since its name has a dot or ends in ~, or it is in a subdirectory")
}

// mayInclude reports whether the argument of an include line in one file stands for another, or for its directory.
func mayInclude(from, argument, file string) bool {
	if argument = strings.Trim(argument, `"`); !path.IsAbs(argument) {
		argument = path.Join(path.Dir(from), argument)
	}
	argument = path.Clean(argument)
	// %h is the host's name.
	matches, _ := path.Match(strings.ReplaceAll(argument, "%h", "*"), file)
	return matches || argument == path.Dir(file) && !strings.Contains(path.Base(file), ".") && !strings.HasSuffix(file, "~")
}

// turnedOffSuffixes mark a file that is meant to be passed over.
var turnedOffSuffixes = []string{".disabled", ".off", ".bak", "~"}

// passedOver refuses a new file that a running host's program ignores for its name, unless the name says that this is meant.
func (c *Context) passedOver(program, why string) {
	meant := slices.ContainsFunc(turnedOffSuffixes, func(suffix string) bool { return strings.HasSuffix(c.Name, suffix) })
	if !meant && c.Live && !c.Old.Exists(c.Name) && c.Next.Stat(c.Name).Type == model.File && c.Installed(program) {
		c.Refuse(why + "; rename it")
	} else {
		c.WarnOfChange(why)
	}
}
