package plan

import (
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/policy"
)

const (
	systemdSysctl = "/usr/lib/systemd/systemd-sysctl"
	legacySysctl  = "/etc/sysctl.conf"
)

// sysctlTable is the values that a boot would set.
type sysctlTable struct {
	// keys are in the order they are set.
	keys   []string
	values map[string]sysctlValue
}

type sysctlValue struct {
	value, file string
	// optional marks a key whose failure is to be ignored.
	optional bool
}

// swapSeparators turns a key's dots into slashes, and its slashes into dots.
var swapSeparators = strings.NewReplacer(".", "/", "/", ".").Replace

func sysctlPath(key string) string { return "/proc/sys/" + swapSeparators(key) }

func isGlob(key string) bool { return strings.ContainsAny(key, "*?[") }

func (s *side) linksLegacySysctl() bool {
	return slices.ContainsFunc(s.inForce(configDirs("sysctl.d"), ".conf"), func(f string) bool { return s.Real(f) == s.Real(legacySysctl) })
}

// bootSkipsLegacySysctl is true where systemd sets the keys, since it reads
// sysctl.conf only through a link in sysctl.d. The file then overrides nothing.
func (p *planner) bootSkipsLegacySysctl(s *side) bool {
	return !p.facts.Imagined && p.installed(systemdSysctl) && !s.linksLegacySysctl()
}

func (p *planner) sysctlTable(s *side) *sysctlTable {
	if s.settings != nil {
		return s.settings
	}
	files := s.inForce(configDirs("sysctl.d"), ".conf")
	switch {
	case s.linksLegacySysctl():
	case p.bootSkipsLegacySysctl(s):
		files = slices.Insert(files, 0, legacySysctl)
	default:
		files = append(files, legacySysctl)
	}
	type assignment struct {
		key string
		sysctlValue
	}
	var all []assignment
	// A key that is named in full, even with no value, is beyond any glob.
	exact := map[string]bool{}
	for _, file := range files {
		for _, line := range s.directives(file) {
			line, optional := strings.CutPrefix(line, "-")
			key, value, assigns := strings.Cut(line, "=")
			key = strings.Trim(strings.TrimSpace(key), "/")
			if i := strings.IndexAny(key, "./"); i >= 0 && key[i] == '/' {
				key = swapSeparators(key)
			}
			if file := sysctlPath(key); path.Clean(file) != file || strings.HasPrefix(key, "-") {
				continue
			}
			exact[key] = true
			if assigns {
				all = append(all, assignment{key, sysctlValue{strings.TrimSpace(value), file, optional}})
			}
		}
	}
	t := &sysctlTable{values: map[string]sysctlValue{}}
	for _, a := range slices.Backward(all) {
		keys := []string{a.key}
		if isGlob(a.key) && p.isLive() {
			keys = slices.DeleteFunc(s.expandSysctl(a.key), func(key string) bool { return exact[key] })
		}
		for _, key := range keys {
			if _, set := t.values[key]; !set {
				t.keys, t.values[key] = append(t.keys, key), a.sysctlValue
			}
		}
	}
	slices.Reverse(t.keys)
	s.settings = t
	return t
}

func (s *side) expandSysctl(pattern string) []string {
	files := []string{"/proc/sys"}
	for part := range strings.SplitSeq(swapSeparators(pattern), "/") {
		var deeper []string
		for _, dir := range files {
			for _, name := range s.List(dir) {
				if ok, _ := path.Match(part, name); ok {
					deeper = append(deeper, dir+"/"+name)
				}
			}
		}
		files = deeper
	}
	for i, file := range files {
		files[i] = swapSeparators(strings.TrimPrefix(file, "/proc/sys/"))
	}
	return files
}

// deriveSysctl sets the keys whose effective value the file changes, and no other.
func (c *cause) deriveSysctl() {
	if c.unreadable() || c.hidesUnknown() {
		return
	}
	if c.change.Name == legacySysctl && c.change.Op != policy.Remove && c.bootSkipsLegacySysctl(c.next) {
		c.warnings.add("this host does not read " + legacySysctl + " at boot: put its keys in /etc/sysctl.d")
	}
	old, next := c.sysctlTable(c.old), c.sysctlTable(c.next)
	ours := func(key string) bool {
		return c.bearsOn(c.old, old.values[key].file) || c.bearsOn(c.next, next.values[key].file)
	}
	for _, key := range old.keys {
		if _, kept := next.values[key]; !kept && ours(key) {
			c.dropSysctl(key, old.values[key])
		}
	}
	for _, key := range next.keys {
		was, had := old.values[key]
		if is := next.values[key]; (!had || was.value != is.value) && ours(key) {
			if !had && c.undoes == nil {
				c.rememberSysctl(key)
			}
			c.setSysctl(key, was.value, is)
		}
	}
}

// setMissingSysctls sets the keys that the kernel lacks so far. A module may
// bring them, and a boot loads the modules first.
func (c *cause) setMissingSysctls() {
	if !c.isLive() || !c.old.Exists("/proc/sys") {
		return
	}
	table := c.sysctlTable(c.next)
	for _, key := range table.keys {
		if !c.old.Exists(sysctlPath(key)) {
			c.setSysctl(key, "", table.values[key])
		}
	}
}

// bearsOn reports whether the change is to a file, or to one that hides it.
func (c *cause) bearsOn(s *side, file string) bool {
	return file != "" && (path.Base(file) == path.Base(c.change.Name) || s.Real(file) == s.Real(c.change.Name))
}

// liveSysctl reads a key's value, unless it is a secret.
func (p *planner) liveSysctl(key string) (string, bool) {
	host := p.origin().old
	if !p.isLive() || !host.public(sysctlPath(key)) {
		return "", false
	}
	text, err := host.tryRead(sysctlPath(key))
	return strings.Join(strings.Fields(string(text)), " "), err == nil
}

func (c *cause) rememberSysctl(key string) {
	if _, known := c.sysctls[key]; !known {
		if value, ok := c.liveSysctl(key); ok {
			c.sysctls[key] = value
		}
	}
}

func (c *cause) dropSysctl(key string, was sysctlValue) {
	earlier, known := c.facts.Ledger.Sysctls[key]
	if c.undoes != nil {
		earlier, known = c.liveSysctl(key)
	}
	delete(c.sysctls, key)
	switch {
	case c.isLive() && !c.old.Exists(sysctlPath(key)):
	case !known || !c.installed("sysctl"):
		c.reboot("the earlier value of " + keyName(c.old, key, was) + " cannot be set")
	case oneWaySysctl(key, was.value, earlier):
		c.reboot("the kernel does not let " + key + " go back")
	default:
		c.run("sysctl", "-e", "-w", key+"="+earlier)
	}
}

func keyName(s *side, key string, v sysctlValue) string {
	if !s.public(v.file) {
		return "a key"
	}
	return key
}

func (c *cause) setSysctl(key, was string, is sysctlValue) {
	if value, ok := c.liveSysctl(key); ok && c.undoes == nil {
		was = value
	}
	switch {
	case oneWaySysctl(key, was, is.value):
		c.reboot("the kernel does not let " + key + " go back")
	case !isGlob(key) && !is.optional && c.next.public(is.file) && c.installed("sysctl"):
		// As at boot, a key that this kernel lacks is no failure.
		c.run("sysctl", "-e", "-w", key+"="+is.value)
	case c.installed(systemdSysctl):
		// This reads the value from the files, which keeps it out of the plan.
		prefix := swapSeparators(key)
		if i := strings.IndexAny(prefix, "*?["); i >= 0 {
			prefix = path.Dir(prefix[:i] + "x")
		}
		c.run(systemdSysctl, "--prefix=/"+prefix)
	default:
		c.reboot("no program is installed that could set " + keyName(c.next, key, is))
	}
}

// oneWaySysctl reports whether the kernel refuses to take a key from one value to another.
func oneWaySysctl(key, from, to string) bool {
	switch key {
	case "kernel.modules_disabled", "kernel.kexec_load_disabled", "kernel.unprivileged_bpf_disabled":
		return from == "1" && to != from
	case "kernel.yama.ptrace_scope":
		return from == "3" && to != from
	case "vm.dirty_bytes", "vm.dirty_background_bytes", "vm.overcommit_kbytes":
		// Each zeroes the ratio of the same name, which a 0 here does not bring back.
		return to == "0" && from != to
	}
	return false
}
