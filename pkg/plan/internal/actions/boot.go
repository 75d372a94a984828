package actions

import (
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/unit"
)

const kubeletUnit = "kubelet.service"

var (
	runtimeUnits = []string{
		"crio.service", "cri-o.service", "containerd.service", "docker.service", "cri-docker.service",
		"k3s.service", "k3s-agent.service", "rke2-server.service", "rke2-agent.service",
	}
	// bootStages are passed once in each boot. A unit that must run before one needs another boot.
	bootStages = slices.Concat([]string{kubeletUnit, "kubelet-dependencies.target"}, runtimeUnits, []string{
		"network-pre.target", "network.target", "network-online.target",
		"NetworkManager.service", "systemd-networkd.service", "networking.service",
		"local-fs-pre.target", "local-fs.target", "sysinit.target", "basic.target",
	})
	// bootTargets are reached by every ordinary boot.
	bootTargets = []string{
		"default.target", "multi-user.target", "basic.target", "sysinit.target", "local-fs.target",
		"sockets.target", "timers.target", "paths.target", "getty.target",
	}
	// aggregateTargets only collect ordinary units, so being before one means nothing.
	aggregateTargets = []string{"default.target", "multi-user.target", "graphical.target", "sockets.target", "timers.target", "paths.target", "slices.target"}
	// sessionUnits take the bus or every login with them when they stop.
	sessionUnits = []string{"dbus", "dbus-broker", "dbus-daemon", "user", "user-runtime-dir", "display-manager", "gdm", "sddm", "lightdm"}
)

func isRuntime(name string) bool { return slices.Contains(runtimeUnits, name) }

// isEventTarget reports whether a target is for an event other than running normally.
func isEventTarget(target string) bool {
	switch strings.TrimSuffix(target, ".target") {
	case "shutdown", "reboot", "halt", "poweroff", "kexec", "soft-reboot", "final", "umount", "exit",
		"sleep", "suspend", "hibernate", "hybrid-sleep", "suspend-then-hibernate",
		"rescue", "emergency", "system-update", "factory-reset":
		return true
	}
	return strings.HasPrefix(target, "initrd")
}

// bootOnly says why a unit means something only at boot, or gives "".
func (h *hostState) bootOnly(name string) string {
	u, kind := h.load(name), unit.Type(name)
	switch {
	case kind == "slice":
		return ""
	case kind == "mount" || kind == "automount" || kind == "swap" || kind == "device" || kind == "scope":
		return "is a " + kind + " unit"
	case slices.Contains(sessionUnits, unit.Prefix(name)):
		return "holds the bus or the sessions"
	case h.user != nil:
		// Nothing in a user's manager is part of the boot.
		return ""
	case unit.IsGroup(name):
		return "stands for many units"
	case name == "default.target" || slices.Contains(bootStages, name) && kind == "target":
		return "is a stage of the boot"
	case !u.Bool("Unit", "DefaultDependencies", true):
		return "has DefaultDependencies=no"
	case u.Bool("Unit", "RefuseManualStart", false):
		return "has RefuseManualStart=yes"
	case u.Bool("Unit", "ConditionFirstBoot", false):
		return "has ConditionFirstBoot=yes"
	case name == kubeletUnit || isRuntime(name):
		return ""
	}
	if stage := h.precedes(name, map[string]bool{}); stage != "" {
		return "is ordered before " + stage
	}
	return ""
}

// precedes gives a stage of the boot that waits for a unit, directly or through others, or "".
func (h *hostState) precedes(name string, seen map[string]bool) string {
	if seen[name] || slices.Contains(aggregateTargets, name) {
		return ""
	}
	seen[name] = true
	if stage := h.awaited()[name]; stage != "" {
		return stage
	}
	later := h.related(name, "Before")
	for _, by := range h.wantedBy(name) {
		// A target waits for what it wants.
		if unit.Type(by) == "target" {
			later = append(later, by)
		}
	}
	for _, other := range later {
		if stage := h.precedes(other, seen); stage != "" {
			return stage
		}
	}
	return ""
}

// awaited maps each stage of the boot, and each unit that its own files make it wait for, to that stage.
func (h *hostState) awaited() map[string]string {
	if h.awaitedBy != nil {
		return h.awaitedBy
	}
	h.awaitedBy = map[string]string{}
	for _, name := range bootStages {
		h.awaitedBy[name] = name
	}
	for queue := slices.Clone(bootStages); len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		keys := []string{"After", "Requires", "BindsTo", "PartOf"}
		if unit.Type(name) == "target" {
			keys = append(keys, "Wants")
		}
		for _, first := range h.related(name, keys...) {
			if h.awaitedBy[first] == "" && !slices.Contains(aggregateTargets, first) {
				h.awaitedBy[first] = h.awaitedBy[name]
				if unit.Type(first) == "target" {
					queue = append(queue, first)
				}
			}
		}
	}
	return h.awaitedBy
}
