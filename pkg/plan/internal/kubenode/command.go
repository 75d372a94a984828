package kubenode

import (
	"fmt"
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
)

var (
	quotedWord = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?:[^\s"']+|"[^"]*"|'[^']*')+`) })
	variable   = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$(\w+|\{\w+\})`) })
)

// Command is the words of a command line.
type Command []string

// CommandOf gives a service's ExecStart, with the variables of its unit and its environment files filled in.
func CommandOf(v *hostview.View, service *unit.Unit) Command {
	assignments := quotedWord().FindAllString(strings.Join(service.Values("Service", "Environment"), " "), -1)
	for _, pattern := range service.Values("Service", "EnvironmentFile") {
		assignments = append(assignments, v.Directives(v.Glob(strings.TrimPrefix(unit.Expand(pattern, service.Name), "-"))...)...)
	}
	unquote, variables := strings.NewReplacer(`"`, "", "'", ""), map[string]string{}
	for _, assignment := range assignments {
		name, value, _ := strings.Cut(unquote.Replace(assignment), "=")
		variables[strings.TrimSpace(name)] = value
	}
	line := variable().ReplaceAllStringFunc(service.Value("Service", "ExecStart"), func(name string) string { return variables[strings.Trim(name, "${}")] })
	return strings.Fields(unquote.Replace(line))
}

// Values gives each value of a flag that has one of these names. A flag with none is "true".
func (c Command) Values(names ...string) (values []string) {
	for i, word := range c {
		flag, value, joined := strings.Cut(word, "=")
		for _, name := range names {
			switch {
			case flag != name:
			case joined:
				values = append(values, value)
			case i+1 < len(c) && (!strings.HasPrefix(c[i+1], "-") || name == kubeletArg):
				values = append(values, c[i+1])
			default:
				values = append(values, "true")
			}
		}
	}
	return values
}

// Value gives the last of Values, or "".
func (c Command) Value(names ...string) string {
	if values := c.Values(names...); len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// Runs reports whether c starts a program itself, and not through a shell or a script.
func (c Command) Runs(program string) bool {
	if len(c) > 1 && path.Base(c[0]) == "env" {
		c = c[1:]
	}
	return len(c) > 0 && path.Base(c[0]) == program
}

// dropInName sorts after the drop-ins of packages and of people.
const dropInName = "zz-mcagent.conf"

// addFlag adds a flag to a service's command. systemd can only replace a command, so the drop-in
// repeats it. A variable would not do: kubeadm's environment files override the unit's.
func (g *generator) addFlag(service *unit.Unit, program, flag string) error {
	if !CommandOf(g.View, service).Runs(program) {
		return fmt.Errorf("%s does not run %s itself, so no flag can be added; give it %s in its unit", service.Name, program, flag)
	}
	for _, file := range service.DropIns {
		if path.Base(file) > dropInName && g.Settings(file).Value("Service", "ExecStart") != "" {
			return fmt.Errorf("%s would override the flag %s; add the flag there", file, flag)
		}
	}
	text := "[Service]\nExecStart=\nExecStart=" + service.Value("Service", "ExecStart") + " " + flag + "\n"
	return g.write(unit.ConfigDir+"/"+service.Name+".d/"+dropInName, text)
}
