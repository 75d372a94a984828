package plan

import (
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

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
	case len(added) > 0:
		c.run("systemd-tmpfiles", "--create", file)
	}
}

// udevPair matches one KEY{attribute}op"value" of a udev rule.
var udevPair = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`([A-Z_]+)(\{[^}]*\})?\s*(==|!=|\+=|-=|:=|=)\s*[a-z]?"((?:[^"\\]|\\.)*)"`)
})

// udevRule is what matters of one line of udev rules.
type udevRule struct {
	// lasting lists what it does that outlives the rule, each with its conditions.
	lasting   []string
	renames   bool
	onAdd     bool
	subsystem string
}

func parseUdevRule(line string) udevRule {
	var r udevRule
	conditions := ""
	for _, m := range udevPair().FindAllStringSubmatch(line, -1) {
		key, op, value := m[1], m[3], m[4]
		switch {
		case op == "==" || op == "!=":
			conditions += key + m[2] + op + value + ","
			if key == "ACTION" && strings.Contains(value, "add") && !strings.Contains(value, "change") {
				r.onAdd = true
			}
			if key == "SUBSYSTEM" && op == "==" && !strings.ContainsAny(value, "|*?[") {
				r.subsystem = value
			}
		case key == "NAME", key == "IMPORT" && strings.HasPrefix(value, "net_"):
			r.renames = true
		case key == "ATTR", key == "SYSCTL", key == "MODE", key == "OWNER", key == "GROUP", key == "RUN":
			r.lasting = append(r.lasting, key+m[2])
		}
	}
	for i := range r.lasting {
		r.lasting[i] += conditions
	}
	return r
}

// deriveUdev has udev read its rules, and go over the devices that are already there.
func (c *cause) deriveUdev() {
	if c.unreadable() || c.hidesUnknown() {
		return
	}
	_, old, next := c.lineChanges(configDirs("udev/rules.d"))
	if slices.Equal(old, next) {
		return
	}
	var lasting [2][]string
	onAdd := false
	for i, lines := range [][]string{old, next} {
		for _, line := range lines {
			r := parseUdevRule(line)
			lasting[i], onAdd = append(lasting[i], r.lasting...), onAdd || r.onAdd
		}
	}
	if len(onlyIn(lasting[0], lasting[1])) > 0 {
		c.reboot("what a dropped rule did to a device cannot be undone")
		return
	}
	var subsystems []string
	for _, line := range slices.Concat(onlyIn(old, next), onlyIn(next, old)) {
		r := parseUdevRule(line)
		if r.renames {
			c.reboot("a link that is up cannot be renamed")
			return
		}
		subsystems = append(subsystems, r.subsystem)
	}
	trigger := []string{"udevadm", "trigger", "--action=change"}
	if onAdd {
		trigger[2] = "--action=add"
	}
	if slices.Sort(subsystems); !slices.Contains(subsystems, "") && c.next.public(c.change.Name) {
		for _, subsystem := range slices.Compact(subsystems) {
			trigger = append(trigger, "--subsystem-match="+subsystem)
		}
	}
	c.run("udevadm", "control", "--reload")
	c.run(trigger...)
}

func (s *side) auditRules() []string {
	return s.directives(s.inForce([]string{"/etc/audit/rules.d"}, ".rules")...)
}

func (s *side) locksAudit() bool {
	return slices.ContainsFunc(s.auditRules(), func(line string) bool { return line == "-e 2" || line == "-e2" })
}

func (c *cause) auditLocked() bool {
	switch {
	case c.undoes != nil && c.old.locksAudit():
		return true
	case c.facts.AuditLocked != nil:
		return c.facts.AuditLocked()
	case c.origin().old.locksAudit():
		return true
	case c.facts.Imagined:
		c.assumptions.add("only the config locks the audit rules")
	}
	return false
}

func (c *cause) deriveAudit() {
	if c.unreadable() || !c.installed("augenrules") {
		return
	}
	next := c.next.auditRules()
	switch {
	case slices.Equal(c.old.auditRules(), next):
	case c.auditLocked():
		c.reboot("the audit rules are locked")
	case c.readerRuns("auditd.service"):
		if !slices.Contains(next, "-D") {
			// Without this, the dropped rules stay and the kept ones are refused as repeats.
			c.run("auditctl", "-D")
		}
		c.run("augenrules", "--load")
	}
}

// managerKeys are the beginnings of the keys of system.conf that a reload
// applies in full. The others shape processes, which running units keep.
var managerKeys = []string{
	"Log", "DumpCore", "Crash", "ShowStatus", "StatusUnitFormat", "CtrlAltDelBurstAction", "ReloadLimit",
	"RuntimeWatchdog", "RebootWatchdog", "ShutdownWatchdog", "KExecWatchdog", "WatchdogDevice",
	"DefaultTimeout", "DefaultDeviceTimeout", "DefaultRestartSec", "DefaultStartLimit", "DefaultTimerAccuracy",
}

func (s *side) managerSettings() unit.Settings {
	var settings unit.Settings
	for _, file := range append([]string{"/etc/systemd/system.conf"}, s.inForce(configDirs("systemd/system.conf.d"), ".conf")...) {
		text, _ := s.Read(file)
		settings = append(settings, unit.Parse(text)...)
	}
	return settings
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

// placementKeys are the kubelet's settings that running pods do not take up.
var placementKeys = []string{
	"cpuManagerPolicy", "cpuManagerPolicyOptions", "memoryManagerPolicy", "reservedMemory", "reservedSystemCPUs",
	"topologyManagerPolicy", "topologyManagerScope", "cgroupDriver", "cgroupRoot", "cgroupsPerQOS",
}

// deriveKubelet reboots for a change in how the kubelet places pods.
func (c *cause) deriveKubelet() {
	if c.unreadable() {
		return
	}
	var settings [2]map[string]any
	for i, s := range []*side{c.old, c.next} {
		if text, _ := s.Read(c.change.Name); yaml.Unmarshal(text, &settings[i]) != nil {
			settings[i] = nil
		}
	}
	// An imagined host has a file of its own, and its cgroups work.
	unknown := c.facts.Imagined && (settings[0] == nil || settings[1] == nil) && !strings.HasSuffix(path.Dir(c.change.Name), ".d")
	for _, key := range placementKeys {
		if !reflect.DeepEqual(settings[0][key], settings[1][key]) && (!unknown || !strings.HasPrefix(key, "cgroup")) {
			c.reboot("running pods do not take up a new " + key)
		}
	}
}
