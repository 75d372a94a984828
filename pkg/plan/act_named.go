package plan

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/policy"
)

// follows reports whether a change takes the actions of the units that name it.
func (p *planner) follows(c policy.Change, rule policy.Rule) bool {
	return (c.Kind == policy.KindFile || c.Kind == policy.KindLink) && rule.FollowUnits
}

// followUnits gives a file the action of each unit that names it, and reports
// whether there is any.
func (p *planner) followUnits(file policy.Change, rule policy.Rule) bool {
	names := p.namersOf(file)
	p.openGates(file)
	for _, name := range names {
		if !p.wasRunning(name) && len(p.next.wanters(name)) == 0 && p.next.awaited()[name] == "" {
			// It reads the file when someone starts it.
			continue
		}
		change := policy.Change{Kind: policy.KindUnit, Name: name, Op: policy.Modify}
		c := &cause{planner: p, change: change, rule: p.ruleFor(change), named: true}
		c.subject = subjectOf(file) + ", which " + name + " names"
		c.rule.OnFailure = cmp.Or(rule.OnFailure, c.rule.OnFailure)
		if c.rule.Steps == nil {
			p.unruled = append(p.unruled, change)
			p.actions.add(Action{Type: policy.Reboot}, c.subject+": no rule covers the unit")
		}
		c.follow()
	}
	return len(names) > 0
}

// namersOf lists the units that name a file on either side.
func (p *planner) namersOf(file policy.Change) []string {
	var names []string
	for _, s := range []*side{p.old, p.next} {
		index := p.namerIndex(s)
		for _, name := range append([]string{file.Name}, file.Paths...) {
			names = append(names, index[name]...)
			for _, pattern := range s.patterns {
				if ok, _ := path.Match(pattern, name); ok {
					names = append(names, index[pattern]...)
				}
			}
		}
		for _, link := range s.linksTo(file.Name) {
			names = append(names, index[link]...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (p *planner) namerIndex(s *side) map[string][]string {
	if s.namers != nil {
		return s.namers
	}
	s.namers, s.gates = map[string][]string{}, map[string][]gate{}
	var names []string
	for _, name := range s.installed() {
		if kind := unit.Type(name); kind == "service" || kind == "socket" {
			names = append(append(names, s.ownName(name)), p.instances(name)...)
		}
	}
	slices.Sort(names)
	realDirs := map[string]string{}
	for _, name := range slices.Compact(names) {
		s.indexGates(name)
		for _, file := range namedFiles(s.load(name)) {
			dir := path.Dir(file)
			if strings.ContainsAny(file, "*?[") && s.namers[file] == nil {
				s.patterns = append(s.patterns, file)
			}
			s.namers[file] = append(s.namers[file], name)
			if _, known := realDirs[dir]; !known {
				realDirs[dir] = s.realIfVisible(dir)
			}
			if realDirs[dir] != dir {
				moved := child(realDirs[dir], path.Base(file))
				s.namers[moved] = append(s.namers[moved], name)
			}
		}
	}
	return s.namers
}

// gate is a unit that starts only if a file is there, or only if it is not.
type gate struct {
	unit    string
	present bool
}

func (s *side) indexGates(name string) {
	for _, key := range [...]string{"ConditionPathExists", "ConditionFileNotEmpty", "ConditionFileIsExecutable"} {
		for _, value := range s.load(name).Values("Unit", key) {
			file, negated := strings.CutPrefix(strings.TrimPrefix(unit.Expand(value, name), "|"), "!")
			s.gates[file] = append(s.gates[file], gate{name, !negated})
		}
	}
}

// openGates starts the units that the boot skipped for a file that now comes or goes.
func (p *planner) openGates(file policy.Change) {
	host := p.origin()
	for _, g := range host.next.gates[file.Name] {
		if !p.isLive() || p.wasRunning(g.unit) || !host.comesUpAtBoot(g.unit) ||
			host.old.Exists(file.Name) == g.present || host.next.Exists(file.Name) != g.present {
			continue
		}
		change := policy.Change{Kind: policy.KindUnit, Name: g.unit, Op: policy.Modify}
		c := &cause{planner: p, change: change, rule: p.ruleFor(change), subject: subjectOf(file) + ", which is a condition of " + g.unit}
		switch why := host.next.bootOnly(g.unit); {
		case why != "" && !p.vouchedFor(g.unit):
			c.reboot(g.unit + " " + why)
		case p.undoes != nil:
			c.control(Action{Type: policy.Stop, Unit: g.unit, Phase: PhaseWrite}, "it was not running")
		default:
			c.control(Action{Type: policy.Start, Unit: g.unit}, "")
		}
	}
}

// realIfVisible follows the links in a directory's path, but does not look into
// the kernel's trees, nor fail for a word that only looks like a path.
func (s *side) realIfVisible(dir string) string {
	if within(dir, "/proc") || within(dir, "/sys") || within(dir, "/dev") || within(dir, "/run") || within(dir, "/var/run") {
		return dir
	}
	earlier := s.host.err
	dir = s.Real(dir)
	s.host.err = earlier
	return dir
}

// namedFiles lists the paths in the settings that a unit reads when it starts.
func namedFiles(u *unit.Unit) []string {
	var files []string
	seen := map[[2]string]bool{}
	for _, s := range u.Settings {
		if seen[[2]string{s.Section, s.Key}] || !namesFiles(s.Key) {
			continue
		}
		seen[[2]string{s.Section, s.Key}] = true
		for _, value := range u.Values(s.Section, s.Key) {
			value = strings.TrimLeft(unit.Expand(value, u.Name), "-@:+!|")
			words := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(" \t\"'=:;,()<>|&`", r) })
			// A path with spaces is the whole value, or is in quotes.
			quoted := strings.FieldsFunc(value, func(r rune) bool { return r == '"' || r == '\'' })
			for i, word := range append(words, quoted...) {
				switch {
				case path.IsAbs(word):
					if s.Key == "EnvironmentFile" || !strings.ContainsAny(word, "*?[") {
						files = append(files, path.Clean(word))
					}
				case i > 0:
				case within(u.Path, quadletDir) && s.Section != "Service":
					files = append(files, path.Join(path.Dir(u.Path), word))
				case strings.HasPrefix(s.Key, "Exec"):
					for _, dir := range programDirs {
						files = append(files, dir+"/"+word)
					}
				}
			}
		}
	}
	slices.Sort(files)
	return slices.Compact(files)
}

func namesFiles(key string) bool {
	switch key {
	case "Environment", "EnvironmentFile", "LoadCredential", "LoadCredentialEncrypted", "StandardInput",
		"BindPaths", "BindReadOnlyPaths", "Volume", "Mount", "Yaml", "ConfigMap":
		return true
	}
	return strings.HasPrefix(key, "Exec")
}
