package packaging

import (
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/policy"
)

var (
	// kernels are loaded only by a boot. So is a CPU's microcode.
	kernels = []string{
		"linux-image-*", "kernel", "kernel-core", "kernel-*-core", "kernel-rt", "kernel-uek", "kernel-default", "*-microcode", "microcode_ctl",
	}
	// inEveryProcess are in the memory of all processes, or of those that cannot be restarted.
	inEveryProcess = []string{"libc6", "glibc", "systemd", "dbus", "dbus-daemon", "dbus-broker"}
)

// NeedsBoot says why only a boot makes the change of a package take effect, or gives "".
// imagined says that the host is not known, so it may have a package that the config adds.
func NeedsBoot(c policy.Change, imagined bool) string {
	name, _, _ := strings.Cut(c.Name, ":")
	matches := func(pattern string) bool { ok, _ := path.Match(pattern, name); return ok }
	switch {
	case c.Op != policy.Remove && slices.ContainsFunc(kernels, matches) && !strings.HasSuffix(name, "-dbg"):
		return "only a boot loads it"
	case (c.Op == policy.Modify || imagined) && slices.Contains(inEveryProcess, name):
		return "only a boot replaces it in all running processes"
	}
	return ""
}
