package plan

import (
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

// quadlet gives the service that Podman generates under a name, or nil.
func (s *side) quadlet(name string) *unit.Unit {
	if s.quadlets == nil {
		s.quadlets = map[string]*unit.Unit{}
		s.findQuadlets(quadletDir, 0)
	}
	if q := s.quadlets[unit.Template(name)]; q != nil && s.quadlets[name] == nil {
		instance := *q
		instance.Name = name
		return &instance
	}
	return s.quadlets[name]
}

func (s *side) findQuadlets(dir string, depth int) {
	for _, base := range s.List(dir) {
		file := dir + "/" + base
		kind, ok := quadletKinds[path.Ext(base)]
		if !ok {
			if depth < maxQuadletDepth && base != "users" && s.Lstat(file).Type == Directory {
				s.findQuadlets(file, depth+1)
			}
			continue
		}
		q := &unit.Unit{Path: file, DropIns: s.inForce([]string{file + ".d"}, ".conf")}
		for _, part := range append([]string{file}, q.DropIns...) {
			text, _ := s.Read(part)
			q.Settings = append(q.Settings, unit.Parse(text)...)
		}
		if q.Name = q.Value(kind.section, "ServiceName"); q.Name == "" {
			q.Name = strings.TrimSuffix(base, path.Ext(base)) + kind.suffix
		}
		if q.Name += ".service"; unit.ValidName(q.Name) && s.Real(file) != "/dev/null" {
			q.Settings = append(q.Settings, s.dropInSettings(q.Name)...)
			s.quadlets[q.Name] = q
		}
	}
}

// dropInSettings gives what the ordinary drop-ins of a generated service say.
func (s *side) dropInSettings(name string) unit.Settings {
	var settings unit.Settings
	for _, file := range s.catalog.Load(name).DropIns {
		text, _ := s.Read(file)
		settings = append(settings, unit.Parse(text)...)
	}
	return settings
}

func (c *cause) deriveQuadlet() {
	if !c.installed(quadletGenerator) {
		return
	}
	var names []string
	for _, s := range []*side{c.old, c.next} {
		s.quadlet("")
		for name, q := range s.quadlets {
			if q.Path == c.change.Name || slices.Contains(q.DropIns, c.change.Name) {
				names = append(names, name)
			}
		}
	}
	switch {
	case c.unreadable():
	case len(names) == 0:
		c.reboot("it belongs to no one quadlet")
	default:
		c.actOnUnits(names, false)
	}
}
