package actions

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/mcagent/mcagent/pkg/plan/internal/desired"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

// updater is another program that updates the OS image.
type updater struct {
	name, unit string
	// updates reports whether its settings let it stage an image.
	updates func(*hostState) bool
}

var updaters = [...]updater{
	{"Zincati", "zincati.service", zincatiUpdates},
	{"bootc's timer", "bootc-fetch-apply-updates.timer", func(*hostState) bool { return true }},
	{"rpm-ostree's timer", "rpm-ostreed-automatic.timer", rpmOSTreeUpdates},
}

// checkUpdaters refuses a declared image beside another updater, which would move the host
// off it. If the update changes neither of them, the host had that fault already, and it blocks nothing.
func (p *Planner) checkUpdaters(in model.Input) {
	v := p.units
	if !v.live || in.To.OS.Image == "" {
		return
	}
	newImage := in.From == nil || in.From.OS.Image != in.To.OS.Image || in.From.OS.PinnedImage != in.To.OS.PinnedImage
	for _, u := range updaters {
		keepsRunning := v.wasRunning(u.unit) && v.Exists(u.unit) && !desired.IsDisabled(v.next.declared(u.unit))
		if !keepsRunning && !v.StartsAtBoot(u.unit) || !u.updates(v.next) {
			continue
		}
		wasOn := (v.wasRunning(u.unit) || v.reversed().StartsAtBoot(u.unit)) && u.updates(v.old)
		why := fmt.Sprintf("%s also updates this host's image, and would move it off the declared one; mask %s in the config", u.name, u.unit)
		if (newImage || !wasOn) && in.RollbackTo == nil {
			p.delta.Host.Fail(fmt.Errorf("cannot apply osImageURL: %s", why))
		} else {
			p.Warn(why)
		}
	}
}

// zincatiUpdates reads Zincati's fragments in the order of their names. Of two with one name, it takes the later directory's.
func zincatiUpdates(h *hostState) bool {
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
func rpmOSTreeUpdates(h *hostState) (stages bool) {
	text, _ := h.Read("/etc/rpm-ostreed.conf")
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "AutomaticUpdatePolicy" {
			stages = !slices.Contains([]string{"none", "off", "check"}, strings.TrimSpace(value))
		}
	}
	return stages
}
