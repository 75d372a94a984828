package desired

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

// presetFile sorts before the distribution's presets, of which the first match decides.
const presetFile = "/etc/systemd/system-preset/00-mcagent.preset"

// ensurePreset keeps an image's first boot, which applies systemd's presets, from
// undoing what the config enables and disables. Once the file is ours it follows
// the config, so that the booted host shows no change.
func (s *State) ensurePreset(catalog *unit.Catalog) error {
	if s.Facts.Imagined || !slices.ContainsFunc(s.To.Units, func(u config.Unit) bool { return u.Enabled != nil }) {
		return nil
	}
	_, ours := s.Facts.Ledger.Paths[s.After.RealParent(presetFile)]
	switched := slices.ContainsFunc(s.To.Units, func(u config.Unit) bool { return u.Enabled != nil && s.newlySwitched(u.Name) })
	wanted := ours
	if !s.hasBooted() {
		wanted = (ours || switched) && s.presetsMatter()
	}
	if !wanted {
		return nil
	}
	dir, err := s.Follow(path.Dir(presetFile))
	if err != nil {
		return fmt.Errorf("cannot write the presets for the first boot: %w", err)
	}
	p := s.Path(path.Join(dir, path.Base(presetFile)))
	if p.Owned {
		return nil
	}
	text := presetText(s.To, catalog)
	p.claim()
	p.Redeclared = !ours || text != presetText(s.From, unit.NewCatalog(s.Before))
	s.Set(p, model.Node{Type: model.File, Mode: 0o644, UID: s.Root.UID, GID: s.Root.GID, Content: s.Contents.Add([]byte(text))})
	return nil
}

// hasBooted reports whether the host has begun its first boot: it runs, it has a machine
// ID, or Ignition, which runs in that boot, has left its own presets or its result.
func (s *State) hasBooted() bool {
	id, ok := s.After.Read("/etc/machine-id")
	return s.Facts.Units != nil || ok && strings.TrimSpace(string(id)) != "uninitialized" ||
		s.Before.Exists("/etc/systemd/system-preset/20-ignition.preset") || s.Before.Exists("/etc/.ignition-result.json")
}

// presetsMatter reports whether the first boot of a tree could undo the config. A tree
// with neither a machine ID's file nor the units of a distribution is no image.
func (s *State) presetsMatter() bool {
	if s.After.Exists("/etc/machine-id") {
		return true
	}
	// With no presets at all, systemd enables every unit.
	disables := slices.ContainsFunc(s.To.Units, func(u config.Unit) bool { return IsDisabled(&u) })
	return slices.ContainsFunc([]string{"/usr/lib/systemd/", "/lib/systemd/"}, func(dir string) bool {
		return s.Before.Exists(dir+"system-preset") || disables && s.Before.Exists(dir+"system")
	})
}

func presetText(c *config.Resolved, catalog *unit.Catalog) string {
	// A preset names a template once, with all the instances to enable.
	var enabled, disabled []string
	instances := map[string]string{}
	for _, u := range c.Units {
		if u.Enabled == nil {
			continue
		}
		declared := func(also string) bool { other := model.FindUnit(c, also); return other != nil && other.Enabled != nil }
		for _, name := range catalog.WithAlso(u.Name, declared) {
			switch template := unit.Template(name); {
			case *u.Enabled && template != "":
				enabled = append(enabled, template)
				instances[template] += " " + unit.Instance(name)
			case *u.Enabled:
				enabled = append(enabled, name)
			case template != "" && catalog.Load(name).Value("Install", "DefaultInstance") == unit.Instance(name):
				disabled = append(disabled, template)
			default:
				disabled = append(disabled, name)
			}
		}
	}
	var text strings.Builder
	for _, name := range model.SortedSet(enabled) {
		text.WriteString("enable " + name + instances[name] + "\n")
	}
	for _, name := range model.SortedSet(disabled) {
		text.WriteString("disable " + name + "\n")
	}
	return text.String()
}
