package uses

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mcagent/mcagent/pkg/internal/unit"
)

// shutdownVerbs take the host down. To halt it needs a drain as much as to reboot it.
var shutdownVerbs = []string{"reboot", "soft-reboot", "kexec", "poweroff", "halt"}

// IsShutdownUnit reports whether a unit is one of systemd's own that take the host down.
func IsShutdownUnit(name string) bool {
	target, isTarget := strings.CutSuffix(name, ".target")
	service, isOwn := strings.CutPrefix(strings.TrimSuffix(name, ".service"), "systemd-")
	return isTarget && slices.Contains(shutdownVerbs, target) || isOwn && slices.Contains(shutdownVerbs, service)
}

func isReboot(program string, args []string) bool {
	has := func(words ...string) bool {
		return slices.ContainsFunc(args, func(arg string) bool { return slices.Contains(words, arg) })
	}
	if has("--help", "--dry-run") {
		return false
	}
	switch program {
	case "reboot", "poweroff", "halt":
		return !has("-w", "--wtmp-only")
	case "shutdown":
		return !has("-c", "-k", "--show")
	case "systemctl":
		words := operands(args)
		return len(words) > 0 && slices.Contains(shutdownVerbs, words[0]) && !has("--when=cancel", "--when=show")
	case "init", "telinit":
		return has("0", "6")
	case "kexec":
		return has("-e", "--exec")
	case "rpm-ostree", "ostree":
		return has("-r", "--reboot")
	case "bootc":
		return has("--apply")
	case "dnf", "dnf5", "locksmithctl", "transactional-update", "systemd-sysupdate":
		return has("reboot", "--reboot")
	}
	return false
}

// rebootCall matches a line of another language, such as Python, that hands a reboot to a shell or to exec.
var rebootCall = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^[^#\n]*\b(system|run|call|check_call|Popen|exec\w*|spawn\w*)[(\[ ]+["'](sudo["', ]+)?(/[\w/]+/)?` +
		`(reboot|shutdown["', ]+-r|systemctl["', ]+(--[\w-]+["', ]+)*(reboot|soft-reboot|kexec))\b`)
})

// Reboots says where a unit reboots the host when it is started, or else when it
// is stopped, as in "in ExecStart". It gives "" if the unit does not. A daemon
// that may do so from its main loop, as a watchdog does, does not count.
func (x *Index) Reboots(u *unit.Unit, stopping bool) string {
	if action, _, _ := strings.Cut(u.Value("Unit", "SuccessAction"), "-"); action == "soft" || slices.Contains(shutdownVerbs, action) {
		return "with SuccessAction"
	}
	oneshot := u.Value("Service", "Type") == "oneshot"
	// Such a service runs its stop commands as soon as it has done its work.
	endsAtOnce := oneshot && !u.Bool("Service", "RemainAfterExit", false)
	for _, s := range x.sourcesOf(u) {
		onStop := strings.HasPrefix(s.setting, "ExecStop")
		if s.setting == "ExecReload" || onStop != stopping && (!onStop || !endsAtOnce) {
			continue
		}
		if s.reboots || s.watches && (oneshot || s.setting != "ExecStart") {
			if i := slices.IndexFunc(s.callees, func(callee *source) bool { return callee.reboots || callee.watches }); i >= 0 {
				return "in " + s.callees[i].file
			}
			return "in " + s.setting
		}
	}
	return ""
}
