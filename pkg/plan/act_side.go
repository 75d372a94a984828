package plan

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/unit"
)

// side is a host before or after an update, with what has been worked out about it.
type side struct {
	*view
	config  *config.Resolved
	catalog *unit.Catalog

	links map[string][]string
	// quadlets are as Podman reads them, and generated as systemd then does.
	quadlets, generated map[string]*unit.Unit
	namers              map[string][]string
	gates               map[string][]gate
	// patterns holds the keys of namers that are globs.
	patterns []string
	early    map[string]string
	settings *sysctlTable
}

func newSide(v *view, c *config.Resolved) *side {
	return &side{view: v, config: c, catalog: unit.NewCatalog(v)}
}

// load gives a unit as systemd would have it after a reload.
func (s *side) load(name string) *unit.Unit {
	u := s.catalog.Load(name)
	// A generator's output hides a vendor's unit, but not an administrator's.
	if u.Masked || within(u.Path, "/etc") || within(u.Path, "/run") && !within(u.Path, "/run/systemd/generator") {
		return u
	}
	if q := s.quadlet(name); q != nil {
		return q
	}
	if within(u.Value("Unit", "SourcePath"), quadletDir) {
		// The generator's output has outlived its source.
		return &unit.Unit{Name: name}
	}
	return u
}

func (s *side) ownName(name string) string { return s.load(name).Name }

// installed lists the names that have a file, a quadlet or a place in the config.
func (s *side) installed() []string {
	names := slices.Concat(s.catalog.Installed(), s.declaredUnits(), sortedKeys(s.allQuadlets()))
	slices.Sort(names)
	return slices.Compact(names)
}

// settingsIn reads files of systemd's syntax, one after the other.
func (s *side) settingsIn(files ...string) unit.Settings {
	var settings unit.Settings
	for _, file := range files {
		text, _ := s.Read(file)
		settings = append(settings, unit.Parse(text)...)
	}
	return settings
}

// related gives the own names of the units that some keys of a unit's [Unit]
// list. A link in its .requires counts as Requires.
func (s *side) related(name string, keys ...string) []string {
	var names []string
	for _, key := range keys {
		for _, word := range s.load(name).Words("Unit", key) {
			if word = unit.Expand(word, name); unit.ValidName(word) {
				names = append(names, s.ownName(word))
			}
		}
	}
	if slices.Contains(keys, "Requires") {
		for _, other := range s.catalog.Required(name) {
			if u := s.load(other); u.Path != "" {
				names = append(names, u.Name)
			}
		}
	}
	return names
}

// declares gives the enablement that the config asks of a unit, or nil.
func (s *side) declares(name string) *bool {
	i, ok := slices.BinarySearchFunc(s.config.Units, name, func(u config.Unit, name string) int { return strings.Compare(u.Name, name) })
	if !ok {
		return nil
	}
	return s.config.Units[i].Enabled
}

// linksTo lists the declared symbolic links that lead to a file.
func (s *side) linksTo(file string) []string {
	if s.links == nil {
		s.links = map[string][]string{}
		for _, e := range s.config.Entries {
			if e.Type == config.Symlink {
				target := s.Real(e.Path)
				s.links[target] = append(s.links[target], e.Path)
			}
		}
	}
	if len(s.links) == 0 || s.Readlink(file) != "" {
		return nil
	}
	return s.links[s.Real(file)]
}

// configDirs gives the directories that systemd's tools search, strongest first.
func configDirs(name string) []string {
	return []string{"/etc/" + name, "/run/" + name, "/usr/local/lib/" + name, "/usr/lib/" + name, "/lib/" + name}
}

// inForce lists the files of some directories in the order they are read. Of
// those with one name, that in the first directory hides the others.
func (s *side) inForce(dirs []string, suffix string) []string {
	byName := map[string]string{}
	for _, dir := range dirs {
		for _, name := range s.List(dir) {
			if strings.HasSuffix(name, suffix) && name[0] != '.' && byName[name] == "" {
				byName[name] = dir + "/" + name
			}
		}
	}
	var files []string
	for _, name := range sortedKeys(byName) {
		files = append(files, byName[name])
	}
	return files
}

// counterpart gives the file that is read under the name of another: itself,
// one that hides it, or one that it hid.
func (s *side) counterpart(dirs []string, file string) string {
	if slices.Contains(dirs, path.Dir(file)) {
		for _, dir := range dirs {
			if other := dir + "/" + path.Base(file); s.Lstat(other).Type != Absent {
				return other
			}
		}
	}
	return file
}

// directives gives the lines of files, less comments and blanks, with
// continued lines joined.
func (s *side) directives(files ...string) []string {
	var lines []string
	for _, file := range files {
		text, _ := s.Read(file)
		pending := ""
		for line := range strings.Lines(string(text) + "\n\n") {
			if line = strings.TrimSpace(line); line != "" && (line[0] == '#' || line[0] == ';') {
				continue
			}
			if start, continued := strings.CutSuffix(line, `\`); continued {
				pending += start + " "
				continue
			}
			if line = strings.Join(strings.Fields(pending+line), " "); line != "" {
				lines = append(lines, line)
			}
			pending = ""
		}
	}
	return lines
}

// unfetched reports whether a file is to have contents that are not known.
func (s *side) unfetched(file string) bool {
	node, ours := s.nodes[s.Real(file)]
	return ours && node.Type == File && node.Content.Digest == ""
}

// public reports whether all may read a file, so that a plan may quote it.
func (s *side) public(file string) bool { return s.Stat(file).Mode&0o004 != 0 }

// onlyIn gives the elements of a that b lacks.
func onlyIn(a, b []string) []string {
	has := make(map[string]bool, len(b))
	for _, s := range b {
		has[s] = true
	}
	return slices.DeleteFunc(slices.Clone(a), func(s string) bool { return has[s] })
}

// liveUnits asks systemd once, and only if a change calls for it.
type liveUnits struct {
	source Units
	asked  bool
	names  []string
	err    error
}

func (l *liveUnits) active() []string {
	if !l.asked && l.source != nil {
		l.asked = true
		if l.names, l.err = l.source.Active(); l.err != nil {
			l.err = fmt.Errorf("cannot list the running units: %w", l.err)
		}
	}
	return l.names
}

func (p *planner) isLive() bool { return p.facts.Units != nil && !p.facts.Imagined }

// origin gives the planner of the way there, whose old side is the host as it is.
func (p *planner) origin() *planner {
	if p.undoes != nil {
		return p.undoes
	}
	return p
}

// wasRunning reports whether a unit runs before the update.
func (p *planner) wasRunning(name string) bool {
	p = p.origin()
	u := p.old.load(name)
	if p.isLive() {
		_, found := slices.BinarySearch(p.live.active(), u.Name)
		return found
	}
	if on := p.old.declares(name); on != nil && !*on {
		return false
	}
	return p.exists(p.old, name)
}

// readerRuns is wasRunning for a unit that a rule names, which an imagined host has.
func (p *planner) readerRuns(name string) bool {
	if !p.facts.Imagined {
		return p.wasRunning(name)
	}
	old := p.origin().old
	if on := old.declares(name); old.load(name).Masked || on != nil && !*on {
		return false
	}
	p.assumptions.add(name + " is running")
	return true
}
