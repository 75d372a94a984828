// Package updaters knows the other programs that update a host's OS image, and reads their settings.
package updaters

import (
	"path"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

// Updater is another program that updates the OS image.
type Updater struct {
	Name, Unit string
	// Updates reports whether its settings let it stage an image.
	Updates func(*hostview.View) bool
}

// All lists the updaters that are known.
var All = [...]Updater{
	{"Zincati", "zincati.service", zincatiUpdates},
	{"bootc's timer", "bootc-fetch-apply-updates.timer", func(*hostview.View) bool { return true }},
	{"rpm-ostree's timer", "rpm-ostreed-automatic.timer", rpmOSTreeUpdates},
}

// zincatiUpdates reads Zincati's fragments in the order of their names. Of two with one name, it takes the later directory's.
func zincatiUpdates(h *hostview.View) bool {
	byName := map[string]string{}
	var names []string
	for _, top := range [...]string{"/usr/lib", "/run", "/etc"} {
		for _, file := range h.Glob(top + "/zincati/config.d/*.toml") {
			byName[path.Base(file)], names = file, append(names, path.Base(file))
		}
	}
	var settings struct {
		Updates struct {
			Enabled bool `toml:"enabled"`
		} `toml:"updates"`
	}
	settings.Updates.Enabled = true
	for _, name := range model.SortedSet(names) {
		text, _ := h.Read(byName[name])
		_ = toml.Unmarshal(text, &settings) // A broken fragment turns nothing off.
	}
	return settings.Updates.Enabled
}

// rpmOSTreeUpdates is false for the policies "none", which is the default, and "check".
func rpmOSTreeUpdates(h *hostview.View) (stages bool) {
	text, _ := h.Read("/etc/rpm-ostreed.conf")
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "AutomaticUpdatePolicy" {
			stages = !slices.Contains([]string{"none", "off", "check"}, strings.TrimSpace(value))
		}
	}
	return stages
}
