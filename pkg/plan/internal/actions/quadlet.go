package actions

import (
	"cmp"
	"slices"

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

// Quadlets is part of [derive.Units].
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
	return slices.Compact(names)
}

// Versions is part of [derive.Units].
func (v *unitView) Versions(name string) (old, next *unit.Unit) {
	return v.old.load(name), v.next.load(name)
}
