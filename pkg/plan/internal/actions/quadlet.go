package actions

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/derive"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

const (
	quadletDir      = "/etc/containers/systemd"
	maxQuadletDepth = 8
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
func (h *hostState) quadlet(name string) *unit.Unit {
	q := cmp.Or(h.allQuadlets()[name], h.allQuadlets()[unit.Template(name)])
	if q == nil || h.generated[name] != nil {
		return h.generated[name]
	}
	service := &unit.Unit{Name: name, Path: q.Path, DropIns: q.DropIns, Settings: slices.Clone(q.Settings)}
	if name != q.Name && name != defaultInstance(q) {
		service.Settings = slices.DeleteFunc(service.Settings, func(s unit.Setting) bool { return s.Section == "Install" })
	}
	service.Settings = append(service.Settings, h.Settings(h.catalog.Load(name).DropIns...)...)
	h.generated[name] = service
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
func (h *hostState) allQuadlets() map[string]*unit.Unit {
	if h.quadlets != nil {
		return h.quadlets
	}
	h.quadlets, h.generated = map[string]*unit.Unit{}, map[string]*unit.Unit{}
	places := map[string][]string{}
	for _, dir := range h.quadletDirs() {
		h.findQuadlets(dir, 0, places)
	}
	byFile := map[string]*unit.Unit{}
	for _, base := range slices.Sorted(maps.Keys(places)) {
		kind, ok := quadletKinds[path.Ext(base)]
		if !ok || h.Real(places[base][0]) == "/dev/null" {
			continue
		}
		var dirs []string
		for _, name := range append(unit.DropInNames(base), unit.Type(base)) {
			dirs = append(dirs, places[name+".d"]...)
		}
		q := &unit.Unit{Path: places[base][0], DropIns: h.InForce(dirs, ".conf")}
		q.Settings = h.Settings(append([]string{q.Path}, q.DropIns...)...)
		name := strings.TrimSuffix(base, path.Ext(base)) + kind.suffix
		if unit.IsTemplate(base) {
			name = unit.Prefix(base) + kind.suffix + "@"
		}
		if q.Name = cmp.Or(q.Value(kind.section, "ServiceName"), name) + ".service"; unit.ValidName(q.Name) {
			h.quadlets[q.Name], byFile[base] = q, q
		}
	}
	for _, q := range byFile {
		q.Settings = append(q.Settings, impliedSettings(q, byFile)...)
	}
	return h.quadlets
}

// findQuadlets maps each name below a directory to where it is, strongest first.
func (h *hostState) findQuadlets(dir string, depth int, places map[string][]string) {
	names := h.List(dir)
	for _, base := range names {
		places[base] = append(places[base], dir+"/"+base)
	}
	for _, base := range names {
		if file := dir + "/" + base; depth < maxQuadletDepth && !isForUsers(file) && h.Lstat(file).Type == model.Directory {
			h.findQuadlets(file, depth+1, places)
		}
	}
}

// isForUsers reports whether a directory holds the quadlets of all users, or of the one with a UID.
func isForUsers(dir string) bool {
	return dir == derive.RootlessQuadletDir || path.Dir(dir) == derive.RootlessQuadletDir && strings.Trim(path.Base(dir), "0123456789") == ""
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
	for _, key := range append([]string{"After", "Before"}, stopKeys...) {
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

// Quadlets is part of [derive.Units]. It warns of an edit that nothing brings about.
func (u unitUpdater) Quadlets(file string) []string {
	var names []string
	for _, h := range []*hostState{u.old, u.next} {
		for name, q := range h.allQuadlets() {
			if q.Path == file || slices.Contains(q.DropIns, file) {
				names = append(names, name, defaultInstance(q))
			}
		}
	}
	slices.Sort(names)
	for _, name := range names {
		u.warnIfKept(u.old.allQuadlets()[name], u.next.allQuadlets()[name])
	}
	return names
}

// warnIfKept warns of an edit to a volume or network, which neither a restart nor a boot brings about.
func (u unitUpdater) warnIfKept(old, next *unit.Unit) {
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
		u.rule.Warn("Podman does not alter a " + kind + " that exists: for " + next.Path + " to take effect, remove the " + kind + " and restart " + next.Name)
	}
}
