package uses

import (
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/unit"
)

// firstBootArguments are on the kernel's command line only while Ignition provisions a host.
var firstBootArguments = []string{"ignition.firstboot", "flatcar.first_boot", "coreos.first_boot"}

// Conditions gives the conditions that are in force. An empty one of any kind drops all before it.
func Conditions(u *unit.Unit) unit.Settings {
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

// Skipped says why systemd is sure to skip a start of a unit on a host that has
// booted before, or gives "". Each plain condition must hold, and one of those
// that begin with "|". A file that is missing may yet be made, so only one that exists counts.
func Skipped(u *unit.Unit, exists func(file string) bool) string {
	var alternatives []string
	for _, s := range Conditions(u) {
		value, alternative := strings.CutPrefix(unit.Expand(s.Value, u.Name), "|")
		why := fails(s.Key, strings.TrimSpace(value), exists)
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
func fails(key, value string, exists func(file string) bool) string {
	value, negated := strings.CutPrefix(value, "!")
	argument, _, _ := strings.Cut(value, "=")
	switch {
	case key == "ConditionFirstBoot" && (unit.Settings{{Key: key, Value: value}}).Bool("", key, negated) != negated,
		key == "ConditionKernelCommandLine" && !negated && slices.Contains(firstBootArguments, argument):
		return "it is only for a host's first boot"
	case key == "ConditionPathExists" && negated && path.IsAbs(value) && exists(value):
		return value + " exists"
	}
	return ""
}
