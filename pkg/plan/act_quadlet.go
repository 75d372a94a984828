package plan

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/unit"
)

const (
	quadletDir       = "/etc/containers/systemd"
	quadletGenerator = "/usr/lib/systemd/system-generators/podman-system-generator"
	maxQuadletDepth  = 8
)

// quadletKinds maps a quadlet's extension to its section and its service's suffix.
var quadletKinds = map[string]struct{ section, suffix string }{
	".container": {"Container", ""},
	".kube":      {"Kube", ""},
	".pod":       {"Pod", "-pod"},
	".network":   {"Network", "-network"},
	".volume":    {"Volume", "-volume"},
	".image":     {"Image", "-image"},
	".build":     {"Build", "-build"},
	".artifact":  {"Artifact", "-artifact"},
}

func quadletSection(q *unit.Unit) string { return quadletKinds[path.Ext(q.Path)].section }

// quadlet gives the service that Podman generates under a name, or nil.
func (s *side) quadlet(name string) *unit.Unit {
	q := cmp.Or(s.allQuadlets()[name], s.allQuadlets()[unit.Template(name)])
	if q == nil || s.generated[name] != nil {
		return s.generated[name]
	}
	service := &unit.Unit{Name: name, Path: q.Path, DropIns: q.DropIns, Settings: slices.Clone(q.Settings)}
	if name != q.Name && name != defaultInstance(q) {
		service.Settings = slices.DeleteFunc(service.Settings, func(s unit.Setting) bool { return s.Section == "Install" })
	}
	service.Settings = append(service.Settings, s.settingsIn(s.catalog.Load(name).DropIns...)...)
	s.generated[name] = service
	return service
}

// defaultInstance gives the one service that a quadlet's [Install] is about.
func defaultInstance(q *unit.Unit) string {
	if instance := q.Value("Install", "DefaultInstance"); unit.IsTemplate(q.Name) && unit.ValidName(unit.Instantiate(q.Name, instance)) {
		return unit.Instantiate(q.Name, instance)
	}
	return q.Name
}

// allQuadlets gives the quadlets by the names of their services.
func (s *side) allQuadlets() map[string]*unit.Unit {
	if s.quadlets != nil {
		return s.quadlets
	}
	s.quadlets, s.generated = map[string]*unit.Unit{}, map[string]*unit.Unit{}
	places := map[string][]string{}
	s.findQuadlets(quadletDir, 0, places)
	byFile := map[string]*unit.Unit{}
	for _, base := range sortedKeys(places) {
		kind, ok := quadletKinds[path.Ext(base)]
		if !ok || s.Real(places[base][0]) == "/dev/null" {
			continue
		}
		var dirs []string
		for _, name := range append(unit.DropInNames(base), unit.Type(base)) {
			dirs = append(dirs, places[name+".d"]...)
		}
		q := &unit.Unit{Path: places[base][0], DropIns: s.inForce(dirs, ".conf")}
		q.Settings = s.settingsIn(append([]string{q.Path}, q.DropIns...)...)
		name := strings.TrimSuffix(base, path.Ext(base)) + kind.suffix
		if unit.IsTemplate(base) {
			name = unit.Prefix(base) + kind.suffix + "@"
		}
		if q.Name = cmp.Or(q.Value(kind.section, "ServiceName"), name) + ".service"; unit.ValidName(q.Name) {
			s.quadlets[q.Name], byFile[base] = q, q
		}
	}
	for _, q := range byFile {
		q.Settings = append(q.Settings, impliedSettings(q, byFile)...)
	}
	return s.quadlets
}

// findQuadlets maps each name below a directory to where it is, strongest first.
func (s *side) findQuadlets(dir string, depth int, places map[string][]string) {
	names := s.List(dir)
	for _, base := range names {
		places[base] = append(places[base], dir+"/"+base)
	}
	for _, base := range names {
		if file := dir + "/" + base; depth < maxQuadletDepth && file != quadletDir+"/users" && s.Lstat(file).Type == Directory {
			s.findQuadlets(file, depth+1, places)
		}
	}
}

// impliedSettings gives the dependencies that Podman adds where one quadlet names another.
func impliedSettings(q *unit.Unit, byFile map[string]*unit.Unit) unit.Settings {
	var implied unit.Settings
	each := func(section, key string, keys ...string) {
		for _, value := range q.Words(section, key) {
			for word := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ':' || r == ',' || r == '=' }) {
				for _, as := range keys {
					if other := byFile[word]; other != nil {
						implied = append(implied, unit.Setting{Section: "Unit", Key: as, Value: other.Name})
					}
				}
			}
		}
	}
	for _, key := range append([]string{"After", "Before"}, tieKeys...) {
		each("Unit", key, key)
	}
	for _, key := range []string{"Image", "Mount", "Network", "Pod", "Volume"} {
		each(quadletSection(q), key, "Requires", "After")
	}
	pod := byFile[q.Value("Container", "Pod")]
	if pod != nil && len(installedBy(pod)) > 0 && q.Bool("Container", "StartWithPod", true) {
		implied = append(implied, unit.Setting{Section: "Install", Key: "WantedBy", Value: pod.Name})
	}
	return implied
}

func installedBy(q *unit.Unit) []string {
	return slices.Concat(q.Words("Install", "WantedBy"), q.Words("Install", "RequiredBy"), q.Words("Install", "UpheldBy"))
}

func (c *cause) deriveQuadlet() {
	if !c.installed(quadletGenerator) {
		return
	}
	var names []string
	for _, s := range []*side{c.old, c.next} {
		for name, q := range s.allQuadlets() {
			if q.Path == c.change.Name || slices.Contains(q.DropIns, c.change.Name) {
				names = append(names, name, defaultInstance(q))
			}
		}
	}
	switch {
	case c.unreadable():
	case len(names) == 0:
		c.reboot("it belongs to no one quadlet")
	default:
		slices.Sort(names)
		for _, name := range names {
			c.warnIfKept(c.old.allQuadlets()[name], c.next.allQuadlets()[name])
		}
		c.actOnUnits(names, false)
	}
}

// warnIfKept tells of an edit that neither a restart nor a boot brings about.
func (c *cause) warnIfKept(old, next *unit.Unit) {
	if old == nil || next == nil {
		return
	}
	section := quadletSection(next)
	if section != "Volume" && section != "Network" || old.Bool(section, "NetworkDeleteOnStop", false) ||
		old.Value(section, section+"Name") != next.Value(section, section+"Name") {
		return
	}
	own := func(q *unit.Unit) unit.Settings {
		return slices.DeleteFunc(behaviour(q), func(s unit.Setting) bool { return s.Section != section })
	}
	if !slices.Equal(own(old), own(next)) {
		kind := strings.ToLower(section)
		c.warnings.add("Podman does not alter a " + kind + " that exists: for " + next.Path + " to take effect, remove the " + kind + " and restart " + next.Name)
	}
}
