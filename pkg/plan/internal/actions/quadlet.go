package actions

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/quadlets"
)

// quadlet gives the service that Podman generates under a name, or nil.
func (h *hostState) quadlet(name string) *unit.Unit {
	q := cmp.Or(h.allQuadlets()[name], h.allQuadlets()[unit.Template(name)])
	if q == nil || h.generated[name] != nil {
		return h.generated[name]
	}
	service := &unit.Unit{Name: name, Path: q.Path, DropIns: q.DropIns, Settings: slices.Clone(q.Settings)}
	if name != q.Name && name != quadlets.DefaultInstance(q) {
		service.Settings = slices.DeleteFunc(service.Settings, func(s unit.Setting) bool { return s.Section == "Install" })
	}
	service.Settings = append(service.Settings, h.Settings(h.catalog.Load(name).DropIns...)...)
	h.generated[name] = service
	return service
}

// allQuadlets gives the quadlets by the names of their services.
func (h *hostState) allQuadlets() map[string]*unit.Unit {
	if h.quadlets == nil {
		h.quadlets, h.generated = quadlets.Read(h.View, h.quadletDirs()), map[string]*unit.Unit{}
	}
	return h.quadlets
}

// Quadlets is part of [derive.Units]. It warns of an edit that nothing brings about.
func (u unitUpdater) Quadlets(file string) []string {
	var names []string
	for _, h := range []*hostState{u.old, u.next} {
		for name, q := range h.allQuadlets() {
			if q.Path == file || slices.Contains(q.DropIns, file) {
				names = append(names, name, quadlets.DefaultInstance(q))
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
	section := quadlets.Section(next)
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
