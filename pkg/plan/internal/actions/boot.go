package actions

import (
	"maps"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/plan/internal/quadlets"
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
	// pullKeys name the units that systemd starts with a unit.
	pullKeys = []string{"Wants", "Requires", "BindsTo", "Upholds"}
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
	case isNeverEarly(name) && !unit.IsGroup(name) && !u.Bool("Unit", "RefuseManualStart", false), kind == "slice":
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
	case !u.Bool("Unit", "DefaultDependencies", true) && !isContainer(u):
		return "has DefaultDependencies=no"
	case u.Bool("Unit", "RefuseManualStart", false):
		return "has RefuseManualStart=yes"
	case name == kubeletUnit || isRuntime(name) || h.isOwnDaemon(u):
		return ""
	}
	if stage := h.precedes(name, map[string]bool{}); stage != "" {
		return "is ordered before " + stage
	}
	return ""
}

// isNeverEarly reports whether a unit is of a type that works the same whenever it starts.
func isNeverEarly(name string) bool {
	return slices.Contains([]string{"slice", "timer", "path"}, unit.Type(name))
}

func isContainer(u *unit.Unit) bool {
	return slices.Contains([]string{"Container", "Pod", "Kube"}, quadlets.Section(u)) && u.Value("Service", "Type") != "oneshot"
}

// isOwnDaemon reports whether the config brings a service that is made to stay up.
// It does its work for as long as it runs, so its place in the boot is no reason to reboot.
func (h *hostState) isOwnDaemon(u *unit.Unit) bool {
	kind := u.Value("Service", "Type")
	staysUp := u.Value("Service", "Restart") == "always" || kind == "dbus" || strings.HasPrefix(kind, "notify")
	return isContainer(u) || staysUp && hostview.Within(u.Path, unit.ConfigDir) && !u.Bool("Service", "RemainAfterExit", false)
}

// follows reports whether a unit is ordered after a target. By default a service follows basic.target, and all before that.
func (h *hostState) follows(name, target string) bool {
	early := slices.Contains([]string{"basic.target", "sysinit.target", "local-fs.target", "local-fs-pre.target"}, target)
	return early && unit.Type(name) == "service" && h.load(name).Bool("Unit", "DefaultDependencies", true) ||
		slices.Contains(h.related(name, "After"), target)
}

// needsBoot is bootOnly for one side of an update. It gives "" for a unit that a boot would not run either.
func (v *unitView) needsBoot(h *hostState, name string) string {
	by := h.wantedBy(name)
	forEvents := len(by) > 0 && !slices.ContainsFunc(by, func(target string) bool { return !isEventTarget(target) }) &&
		unit.Type(name) == "service" && (!v.live || !v.wasRunning(name)) && h.awaited()[name] == ""
	if forEvents || v.skippedAtBoot(h, name) != "" {
		return ""
	}
	return h.bootOnly(name)
}

// StartsAtBoot reports whether the next boot is sure to start a unit, by a link or for another unit that wants it.
func (v *unitView) StartsAtBoot(name string) bool {
	seen := map[string]bool{}
	var starts func(name string) bool
	starts = func(name string) bool {
		if seen[name] || !v.exists(v.next, name) || unit.IsTemplate(name) {
			return false
		}
		seen[name] = true
		by := v.next.wantedBy(name)
		return slices.ContainsFunc(by, func(other string) bool {
			return slices.Contains(bootTargets, other) || unit.Type(other) == "target" && (v.live && v.wasRunning(other) ||
				v.imagined && (other == "graphical.target" || slices.Contains(bootStages, other)))
		}) || slices.ContainsFunc(slices.Concat(by, v.next.pulled()[name]), func(other string) bool {
			return starts(other) || v.imagined && unit.Type(other) == "service" && v.isStock(other) && v.wanted(v.next, other)
		})
	}
	return starts(name)
}

// pulled maps a unit to the config's own units that name it in Wants=, Requires= or the like.
func (h *hostState) pulled() map[string][]string {
	if h.pulledBy == nil {
		h.pulledBy = map[string][]string{}
		for _, own := range h.ownUnits() {
			for _, other := range h.related(own, pullKeys...) {
				h.pulledBy[other] = append(h.pulledBy[other], own)
			}
		}
	}
	return h.pulledBy
}

// ownUnits lists the units that the config has a word on, and the quadlets.
func (h *hostState) ownUnits() []string {
	return model.SortedSet(h.declaredUnits(), slices.Collect(maps.Keys(h.allQuadlets())))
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
		// A target waits for what it wants, unless that is ordered after it.
		if unit.Type(by) == "target" && !h.follows(name, by) {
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
