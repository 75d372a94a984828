package plan

import (
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/policy"
)

// unreadable asks for a reboot if the file's contents were not fetched.
func (c *cause) unreadable() bool {
	if !c.origin().next.unfetched(c.change.Name) {
		return false
	}
	c.reboot("its contents were not fetched")
	return true
}

// hidesUnknown asks for a reboot if the file masks one of an imagined host's own.
func (c *cause) hidesUnknown() bool {
	if !c.facts.Imagined || c.next.Real(c.change.Name) != "/dev/null" {
		return false
	}
	c.reboot("it masks a file whose contents are unknown")
	return true
}

// lineChanges compares the files that are read under the changed one's name.
func (c *cause) lineChanges(dirs []string) (file string, old, next []string) {
	file = c.next.counterpart(dirs, c.change.Name)
	return file, c.old.directives(c.old.counterpart(dirs, c.change.Name)), c.next.directives(file)
}

func (c *cause) deriveTmpfiles() {
	if c.unreadable() || !c.installed("systemd-tmpfiles") {
		return
	}
	file, old, next := c.lineChanges(configDirs("tmpfiles.d"))
	written := func(lines []string) (paths []string) {
		for _, line := range lines {
			if words := strings.Fields(line); line[0] == 'w' && len(words) > 1 {
				paths = append(paths, words[1])
			}
		}
		return paths
	}
	added := onlyIn(next, old)
	switch {
	case len(onlyIn(written(old), written(next))) > 0:
		c.reboot("a value that it wrote cannot be set back")
	case slices.ContainsFunc(added, func(line string) bool {
		kind, _, _ := strings.Cut(line, " ")
		return strings.ContainsAny(kind, "!rR")
	}):
		c.reboot("it has a line that is only safe at boot")
	case slices.ContainsFunc(added, func(line string) bool { return isLeftAlone(line, old) }):
		c.reboot("it changes something that is made only if it is missing")
	case len(added) > 0:
		c.run("systemd-tmpfiles", "--create", file)
	}
}

// isLeftAlone reports whether a line of tmpfiles.d would find its path made by an
// earlier line and leave it, where a boot would find nothing and make it anew.
func isLeftAlone(line string, earlier []string) bool {
	words := strings.Fields(line)
	if len(words) < 2 || !strings.ContainsAny(line[:1], "fLCcb") || strings.Contains(words[0], "+") {
		return false
	}
	if !slices.ContainsFunc([]string{"/run", "/var/run", "%t", "/dev", "/tmp"}, func(dir string) bool { return within(words[1], dir) }) {
		return false
	}
	// The type, path, mode, owner, group and age come before the argument.
	argument := func(words []string) []string { return words[min(6, len(words)):] }
	return slices.ContainsFunc(earlier, func(other string) bool {
		was := strings.Fields(other)
		return len(was) > 1 && was[1] == words[1] && strings.ContainsAny(other[:1], "fFLCcb") && !slices.Equal(argument(was), argument(words))
	})
}

// managerKeys are the beginnings of the keys of system.conf that a reload
// applies in full. The others shape processes, which running units keep.
var managerKeys = []string{
	"Log", "DumpCore", "Crash", "ShowStatus", "StatusUnitFormat", "CtrlAltDelBurstAction", "ReloadLimit",
	"RuntimeWatchdog", "RebootWatchdog", "ShutdownWatchdog", "KExecWatchdog", "WatchdogDevice",
	"DefaultTimeout", "DefaultDeviceTimeout", "DefaultRestartSec", "DefaultStartLimit", "DefaultTimerAccuracy",
}

func (s *side) managerSettings() unit.Settings {
	return s.settingsIn(append([]string{"/etc/systemd/system.conf"}, s.inForce(configDirs("systemd/system.conf.d"), ".conf")...)...)
}

func (c *cause) deriveSystemd() {
	if c.unreadable() {
		return
	}
	old, next := c.old.managerSettings(), c.next.managerSettings()
	for _, s := range slices.Concat(old, next) {
		switch {
		case slices.Equal(old.Values(s.Section, s.Key), next.Values(s.Section, s.Key)):
		case slices.ContainsFunc(managerKeys, func(prefix string) bool { return strings.HasPrefix(s.Key, prefix) }):
			c.ask(Action{Type: policy.DaemonReload}, "")
		default:
			c.reboot("running services keep the settings that they started with")
		}
	}
}

func (c *cause) deriveHostname() {
	if c.unreadable() {
		return
	}
	next := c.next.directives(c.change.Name)
	switch {
	case slices.Equal(c.old.directives(c.change.Name), next):
	case len(next) == 0:
		c.reboot("a boot picks the name of a host that has none")
	case c.installed("hostname"):
		c.run("hostname", "-F", c.change.Name)
	case c.next.public(c.change.Name) && c.installed("hostnamectl"):
		c.run("hostnamectl", "--transient", "set-hostname", "--", next[0])
	default:
		c.reboot("no program is installed that could set the name")
	}
}
