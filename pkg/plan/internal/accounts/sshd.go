package accounts

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
)

const (
	// ignitionKeys is where Ignition puts a user's keys, below the home.
	ignitionKeys = ".ssh/authorized_keys.d/ignition"
	defaultKeys  = ".ssh/authorized_keys"
	// maxIncludes is how deep sshd follows Include.
	maxIncludes = 16
)

// sshdConfig is sshd's settings, in the order that it reads them.
type sshdConfig struct {
	found bool
	// files are those that it reads, the main one first.
	files    []string
	settings []sshdSetting
}

type sshdSetting struct {
	// keyword is as written, and key is its one spelling in lower case.
	keyword, key string
	args         []string
	file         string
	line         int
	// inMatch is set under any Match, even "Match all".
	inMatch bool
	// matches has the arguments of each Match that the setting lies under.
	matches [][]string
}

func readSSHD(v *hostview.View) *sshdConfig {
	c := &sshdConfig{}
	for _, file := range [...]string{"/etc/ssh/sshd_config", "/usr/etc/ssh/sshd_config"} {
		if c.found = v.Exists(file); c.found {
			c.read(v, file, sshdSetting{}, 0)
			break
		}
	}
	return c
}

// read adds the settings of a file. outer has the Match blocks that its Include lies under.
func (c *sshdConfig) read(v *hostview.View, file string, outer sshdSetting, depth int) {
	text, _ := v.Read(file)
	c.files = append(c.files, file)
	s := sshdSetting{file: file, inMatch: outer.inMatch, matches: outer.matches}
	for line := range strings.Lines(string(text)) {
		keyword, args := splitSSHDLine(line)
		s.keyword, s.key, s.args, s.line = keyword, sshdWord(keyword), args, s.line+1
		if len(args) == 0 {
			continue
		}
		switch s.key {
		case "match":
			if s.inMatch, s.matches = true, outer.matches; len(args) != 1 || !strings.EqualFold(args[0], "all") {
				s.matches = append(slices.Clip(outer.matches), args)
			}
		case "include":
			for _, pattern := range args {
				if !path.IsAbs(pattern) {
					pattern = "/etc/ssh/" + pattern
				}
				for _, included := range v.Glob(pattern) {
					if depth < maxIncludes && included != file {
						c.read(v, included, s, depth+1)
					}
				}
			}
		default:
			c.settings = append(c.settings, s)
		}
	}
}

func splitSSHDLine(line string) (keyword string, args []string) {
	line = strings.TrimSpace(line)
	end := strings.IndexAny(line, " \t=")
	if end < 0 || line[0] == '#' {
		return "", nil
	}
	quoted := false
	for _, arg := range strings.FieldsFunc(strings.TrimLeft(line[end:], " \t="), func(r rune) bool {
		quoted = quoted != (r == '"')
		return !quoted && (r == ' ' || r == '\t')
	}) {
		if arg[0] == '#' {
			break
		}
		args = append(args, strings.ReplaceAll(arg, `"`, ""))
	}
	return line[:end], args
}

// value gives a setting for a user: the first under a Match that holds, or else the first of all.
func (c *sshdConfig) value(key, user string, groups func() []string) []string {
	var global []string
	for _, s := range c.settings {
		switch {
		case s.key != key:
		case !s.inMatch:
			if global == nil {
				global = s.args
			}
		case !slices.ContainsFunc(s.matches, func(args []string) bool { return !sshdMatches(args, user, groups) }):
			return s.args
		}
	}
	return global
}

// sshdMatches reports whether a Match holds for a user. One that depends on the
// connection, such as on its address, counts as not holding.
func sshdMatches(args []string, user string, groups func() []string) bool {
	args = strings.Fields(strings.ReplaceAll(strings.Join(args, " "), "=", " "))
	for ; len(args) >= 2; args = args[2:] {
		var names []string
		switch strings.ToLower(args[0]) {
		case "user":
			names = []string{user}
		case "group":
			names = groups()
		}
		matched := false
		for pattern := range strings.SplitSeq(args[1], ",") {
			pattern, negated := strings.CutPrefix(pattern, "!")
			if slices.ContainsFunc(names, func(name string) bool { ok, _ := path.Match(pattern, name); return ok }) {
				if negated {
					return false
				}
				matched = true
			}
		}
		if !matched {
			return false
		}
	}
	return len(args) == 0
}

// keyPattern is a path, or a glob of paths, at which sshd reads a user's keys.
type keyPattern struct {
	path string
	// servesAll is set if every user's keys are read there.
	servesAll bool
}

func (c *sshdConfig) keyPatterns(user login, groups func() []string) []keyPattern {
	args := c.value("authorizedkeysfile", user.name, groups)
	if args == nil {
		args = []string{defaultKeys, defaultKeys + "2"}
	}
	// Fedora CoreOS has a helper that reads all of this directory.
	if command := c.value("authorizedkeyscommand", user.name, groups); len(command) > 0 && path.Base(command[0]) == "ssh-key-dir" {
		args = append(slices.Clip(args), path.Dir(ignitionKeys)+"/*")
	}
	tokens := strings.NewReplacer("%%", "%", "%h", user.home, "%u", user.name, "%U", strconv.Itoa(user.uid))
	var patterns []keyPattern
	for _, arg := range args {
		if strings.EqualFold(arg, "none") {
			continue
		}
		file := tokens.Replace(strings.TrimPrefix(arg, "~/"))
		servesAll := path.IsAbs(arg) && !strings.Contains(arg, "%") && !c.onlyFor(arg)
		if !path.IsAbs(file) {
			file = path.Join(user.home, file)
		}
		patterns = append(patterns, keyPattern{path.Clean(file), servesAll})
	}
	return patterns
}

// onlyFor reports whether each setting that names a file lies under a Match for one user.
func (c *sshdConfig) onlyFor(file string) bool {
	return !slices.ContainsFunc(c.settings, func(s sshdSetting) bool {
		return slices.Contains(s.args, file) && !slices.ContainsFunc(s.matches, func(args []string) bool {
			return len(args) == 2 && strings.EqualFold(args[0], "user") && !strings.ContainsAny(args[1], ",*?!")
		})
	})
}

func (p keyPattern) matches(file string) bool {
	ok, _ := path.Match(p.path, file)
	return ok || p.path == file
}
