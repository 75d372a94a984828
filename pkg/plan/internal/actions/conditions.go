package actions

import (
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/plan/internal/uses"
)

// firstBootArguments are on the kernel's command line only while Ignition provisions a host.
var firstBootArguments = []string{"ignition.firstboot", "flatcar.first_boot", "coreos.first_boot"}

// condition says that a unit starts only if a file is there, or only if it is not.
type condition struct {
	unit    string
	present bool
}

func (refs *references) addConditions(name string, u *unit.Unit) {
	for _, s := range conditionsOf(u) {
		if s.Key == "ConditionPathExists" || s.Key == "ConditionFileNotEmpty" || s.Key == "ConditionFileIsExecutable" {
			file, negated := strings.CutPrefix(strings.TrimPrefix(unit.Expand(s.Value, name), "|"), "!")
			refs.conditions[file] = append(refs.conditions[file], condition{name, !negated})
		}
	}
}

// conditionsOf gives the conditions that are in force. An empty one of any kind drops all before it.
func conditionsOf(u *unit.Unit) unit.Settings {
	var all unit.Settings
	for _, s := range u.Settings {
		if s.Section == "Unit" && strings.HasPrefix(s.Key, "Condition") {
			if all = append(all, s); s.Value == "" {
				all = nil
			}
		}
	}
	return all
}

// skippedNow says why systemd is sure to skip a start of a unit, or gives "".
func (v *unitView) skippedNow(h *hostState, name string) string {
	// A service's stop command may remove its stamp.
	old := v.old.load(name)
	stays := old.Value("Service", "ExecStop")+old.Value("Service", "ExecStopPost") == "" || !v.wasRunning(name)
	return v.skipped(h, name, func(string) bool { return stays })
}

// skippedAtBoot is skippedNow for the next boot, which empties /run and /tmp.
func (v *unitView) skippedAtBoot(h *hostState, name string) string {
	return v.skipped(h, name, func(file string) bool { return !uses.IsVolatile(file) && !hostview.Within(file, "/tmp") })
}

// skipped follows systemd: each plain condition must hold, and one of those that begin with "|".
func (v *unitView) skipped(h *hostState, name string, lasts func(file string) bool) string {
	var alternatives []string
	for _, s := range conditionsOf(h.load(name)) {
		value, alternative := strings.CutPrefix(unit.Expand(s.Value, name), "|")
		why := v.fails(h, s.Key, strings.TrimSpace(value), lasts)
		if alternative {
			alternatives = append(alternatives, why)
		} else if why != "" {
			return why
		}
	}
	if len(alternatives) == 0 || slices.Contains(alternatives, "") {
		return ""
	}
	return alternatives[0]
}

// fails says why one condition is sure not to hold, or gives "".
func (v *unitView) fails(h *hostState, key, value string, lasts func(file string) bool) string {
	value, negated := strings.CutPrefix(value, "!")
	argument, _, _ := strings.Cut(value, "=")
	switch {
	case key == "ConditionFirstBoot" && (unit.Settings{{Key: key, Value: value}}).Bool("", key, negated) != negated,
		key == "ConditionKernelCommandLine" && !negated && slices.Contains(firstBootArguments, argument):
		return "it is only for a host's first boot"
	case key != "ConditionPathExists" || !path.IsAbs(value) || strings.Contains(value, "%") || !lasts(value):
		return ""
	}
	// Others make and remove files too, so only a stamp that is there is taken to
	// stay. Nothing says whether an imagined host has one that is not declared.
	if negated && h.At(h.TryReal(value)).Type != model.Absent {
		return value + " exists"
	}
	return ""
}

// staysSkipped says why a unit is best left alone, or gives "". Its conditions keep
// it from running again, so a reboot would do nothing, and a restart would only stop it.
func (v *unitView) staysSkipped(name string) string {
	why, old := v.skippedAtBoot(v.next, name), v.old.load(name)
	if why == "" || old.Exists() && v.skippedAtBoot(v.old, name) == "" {
		return ""
	}
	if !v.isForFirstBoot(name) && (!v.doesOneJob(name) || !old.Exists() || v.skippedNow(v.next, name) == "") {
		return ""
	}
	return why
}

func (v *unitView) isForFirstBoot(name string) bool {
	return v.skipped(v.next, name, func(string) bool { return false }) != ""
}

// mayStartNow reports whether an enabled unit has lost a condition, for which the boot may have skipped it.
func (v *unitView) mayStartNow(name string) bool {
	next := conditionsOf(v.next.load(name))
	lost := slices.ContainsFunc(conditionsOf(v.old.load(name)), func(s unit.Setting) bool { return !slices.Contains(next, s) })
	return lost && v.StartsAtBoot(name)
}
