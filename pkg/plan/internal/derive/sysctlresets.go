package derive

import "path"

// sysctlReset says that a change of one key makes the kernel overwrite others.
type sysctlReset struct {
	// others is a glob.
	others string
	// to gives their new value from that of the key.
	to func(value string) string
}

func sameValue(value string) string { return value }
func zero(string) string            { return "0" }

func opposite(value string) string {
	if value == "0" {
		return "1"
	}
	return "0"
}

// sysctlResets lists what a key overwrites, by the kernel's ip-sysctl and sysctl/vm documents.
func sysctlResets(key string) []sysctlReset {
	switch key {
	case ipForward, allForwarding:
		return []sysctlReset{{ipForward, sameValue}, {"net.ipv4.conf.*.forwarding", sameValue}, {"net.ipv4.conf.all.accept_redirects", opposite}}
	case "net.ipv6.conf.all.forwarding", "net.ipv6.conf.all.disable_ipv6", "net.ipv6.conf.all.addr_gen_mode", "net.ipv6.conf.all.ignore_routes_with_linkdown":
		return []sysctlReset{{"net.ipv6.conf.*" + path.Ext(key), sameValue}}
	}
	for _, pair := range [][2]string{
		{"vm.dirty_ratio", "vm.dirty_bytes"}, {"vm.dirty_background_ratio", "vm.dirty_background_bytes"}, {"vm.overcommit_ratio", "vm.overcommit_kbytes"},
	} {
		for i, one := range pair {
			if key == one {
				return []sysctlReset{{pair[1-i], zero}}
			}
		}
	}
	return nil
}

// These are two names for one setting.
const (
	ipForward     = "net.ipv4.ip_forward"
	allForwarding = "net.ipv4.conf.all.forwarding"
)

// resetValue gives the value that other gets when key is set to value, if it gets one.
func resetValue(key, value, other string) (string, bool) {
	for _, reset := range sysctlResets(key) {
		if ok, _ := path.Match(sysctlPath(reset.others), sysctlPath(other)); ok && other != key {
			return reset.to(value), true
		}
	}
	return "", false
}

// resetsNothingAtBoot is true for IPv4 forwarding that is turned off. A kernel
// starts that way, and only a change overwrites other keys.
func resetsNothingAtBoot(t *sysctlTable, key string) bool {
	off := func(key string) bool { v, set := t.values[key]; return !set || v.value == "0" }
	return (key == ipForward || key == allForwarding) && off(ipForward) && off(allForwarding)
}

// sysctlRun is the keys that one change sets, in order.
type sysctlRun struct {
	*Context
	set map[string]bool
	// resetters are those among them that overwrite others, with their new values.
	resetters [][2]string
}

func (r *sysctlRun) note(key, value string) {
	r.set[key] = true
	if sysctlResets(key) != nil {
		r.resetters = append(r.resetters, [2]string{key, value})
	}
}

// overwritten gives the value that the keys set so far have given to another, if they have.
func (r *sysctlRun) overwritten(other string) (value string, ok bool) {
	for _, resetter := range r.resetters {
		if v, resets := resetValue(resetter[0], resetter[1], other); resets {
			value, ok = v, true
		}
	}
	return value, ok
}

// restoreOverwritten ends a rollback. It gives each key that no file sets, and that
// was overwritten on the way, the value that it has before the update.
func (r *sysctlRun) restoreOverwritten() {
	if !r.Undo || !r.Live || !r.Installed("sysctl") {
		return
	}
	for _, resetter := range r.resetters {
		for _, reset := range sysctlResets(resetter[0]) {
			for _, key := range expandSysctl(r.Next, reset.others) {
				left, _ := r.overwritten(key)
				if value, ok := liveSysctl(r.Context, key); ok && !r.set[key] && value != left {
					r.set[key] = true
					r.run("sysctl", "-e", "-w", key+"="+value)
				}
			}
		}
	}
}
