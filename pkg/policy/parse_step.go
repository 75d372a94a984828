package policy

import (
	"net"
	"net/url"
	"strings"

	"go.yaml.in/yaml/v3"
)

func (d *decoder) steps(n *yaml.Node, read func(*yaml.Node) Step) []Step {
	steps := filled(d, n, "the list of actions", read)
	for _, s := range steps {
		if len(steps) > 1 && len(s.IfRunning) == 0 && (s.Type == None || s.Type == Reboot) {
			d.fail(n, "the action %s must stand alone", s.Type)
		}
	}
	return steps
}

// step reads a word, such as drain, or a mapping with one verb, such as {restart: a.service}.
func (d *decoder) step(n *yaml.Node) Step {
	var s Step
	word := func(n *yaml.Node) ActionType {
		return choice(d, n, "action", None, NextBoot, Drain, DaemonReload, Reboot)
	}
	if m := d.enter(n); m != nil && m.Kind == yaml.ScalarNode {
		if verb, _, _ := strings.Cut(m.Value, " "); takesUnits(verb) || strings.TrimPrefix(verb, "try-") == "run" {
			d.fail(n, "write the action as a key and a value, as in \"restart: a.service\" or \"run: [program, argument]\"")
		}
		return Step{Type: word(n)}
	}
	verbs := 0
	d.pairs(n, "an action", func(key, value *yaml.Node) {
		switch name := strings.ToLower(key.Value); {
		case name == "ifrunning":
			s.IfRunning = filled(d, value, "ifRunning", d.unit)
		case name == "lasting":
			s.Lasting = d.flag(value)
		case name == "timeout":
			s.Timeout = d.duration(value)
		case name == "do":
			verbs++
			s.Type = word(value)
		case name == "derive":
			verbs++
			s.Type, s.Format = Derive, choice(d, value, "format", strings.Split(derivers, ", ")...)
		case name == "run" || name == "try-run":
			verbs++
			s.Type, s.Try, s.Command = Run, name != "run", d.command(value)
		case takesUnits(name):
			verbs++
			name, s.Try = strings.CutPrefix(name, "try-")
			s.Type, s.Units = ActionType(name), filled(d, value, name, d.unit)
		default:
			d.fail(key, "unknown key %q in an action: use stop, start, reload, restart, run, try-reload, try-restart, try-run, derive, do, ifRunning, lasting or timeout", key.Value)
		}
	})
	if verbs != 1 {
		d.fail(n, "an action needs exactly one verb; begin each with its own dash")
	}
	if s.Lasting && s.Type != Run {
		d.fail(n, "only a command can be lasting")
	}
	return s
}

func takesUnits(verb string) bool {
	switch verb {
	case "stop", "start", "reload", "restart", "try-reload", "try-restart":
		return true
	}
	return false
}

func (d *decoder) command(n *yaml.Node) []string {
	if m := d.enter(n); m == nil || m.Kind != yaml.SequenceNode {
		d.fail(n, "a command is a list of arguments, as in [sshd, -t]; no shell reads it")
		return nil
	}
	command := filled(d, n, "the command", func(n *yaml.Node) string {
		// Unquoted, YAML takes the placeholder for an empty mapping.
		if n.Kind == yaml.MappingNode && len(n.Content) == 0 {
			return "{}"
		}
		return d.text(n)
	})
	if len(command) > 0 && (command[0] == "" || strings.ContainsAny(command[0], " \t")) {
		d.fail(n, "a command begins with a program alone: give each argument its own place in the list")
	}
	return command
}

func (d *decoder) check(n *yaml.Node) Check {
	var c Check
	probes := 0
	d.object(n, "a check", fields{
		"unit":    func(n *yaml.Node) { probes++; c.Unit = d.unit(n) },
		"command": func(n *yaml.Node) { probes++; c.Command = d.command(n) },
		"http": func(n *yaml.Node) {
			probes++
			c.HTTP = d.text(n)
			if u, err := url.Parse(c.HTTP); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
				d.fail(n, "http needs a URL that begins with http:// or https://")
			}
		},
		"tcp": func(n *yaml.Node) {
			probes++
			c.TCP = d.text(n)
			if _, port, err := net.SplitHostPort(c.TCP); err != nil || port == "" {
				d.fail(n, "tcp needs a host and a port, as in localhost:22")
			}
		},
		"settle":  func(n *yaml.Node) { c.Settle = d.duration(n) },
		"timeout": func(n *yaml.Node) { c.Timeout = d.duration(n) },
	})
	if probes != 1 {
		d.fail(n, "a check needs exactly one of unit, command, http and tcp")
	}
	return c
}
