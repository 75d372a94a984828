package plan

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
	// milestones are what a boot passes once. To run before one takes another boot.
	milestones = slices.Concat([]string{kubeletUnit, "kubelet-dependencies.target"}, runtimeUnits, []string{
		"network-pre.target", "network.target", "network-online.target",
		"NetworkManager.service", "systemd-networkd.service", "networking.service",
		"local-fs-pre.target", "local-fs.target", "sysinit.target", "basic.target",
	})
	// bootTargets are reached by every ordinary boot.
	bootTargets = []string{
		"default.target", "multi-user.target", "basic.target", "sysinit.target", "local-fs.target",
		"sockets.target", "timers.target", "paths.target", "getty.target",
	}
	// gatherings are targets that collect ordinary units, whatever comes after them.
	gatherings = []string{"default.target", "multi-user.target", "graphical.target", "sockets.target", "timers.target", "paths.target", "slices.target"}
	// sessionUnits take the bus or every login with them when they stop.
	sessionUnits = []string{"dbus", "dbus-broker", "dbus-daemon", "user", "user-runtime-dir", "display-manager", "gdm", "sddm", "lightdm"}
)

func isRuntime(name string) bool { return slices.Contains(runtimeUnits, name) }

// occasional reports whether a target is for an event other than running normally.
func occasional(target string) bool {
	switch strings.TrimSuffix(target, ".target") {
	case "shutdown", "reboot", "halt", "poweroff", "kexec", "soft-reboot", "final", "umount", "exit",
		"sleep", "suspend", "hibernate", "hybrid-sleep", "suspend-then-hibernate",
		"rescue", "emergency", "system-update", "factory-reset":
		return true
	}
	return strings.HasPrefix(target, "initrd")
}

// wanters lists the units that pull a unit in by a link, or will once it is generated.
func (s *side) wanters(name string) []string {
	if u := s.load(name); within(u.Path, quadletDir) {
		return installedBy(u)
	}
	return s.catalog.WantedBy(name)
}

// bootOnly says why a unit means something only at boot, or gives "".
func (s *side) bootOnly(name string) string {
	u, kind := s.load(name), unit.Type(name)
	switch {
	case kind == "slice":
		return ""
	case kind == "mount" || kind == "automount" || kind == "swap" || kind == "device" || kind == "scope":
		return "is a " + kind + " unit"
	case slices.Contains(sessionUnits, unit.Prefix(name)):
		return "holds the bus or the sessions"
	case unit.IsGroup(name):
		return "stands for many units"
	case name == "default.target" || slices.Contains(milestones, name) && kind == "target":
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
	if milestone := s.precedes(name, map[string]bool{}); milestone != "" {
		return "is ordered before " + milestone
	}
	return ""
}

// precedes gives a milestone that waits for a unit, directly or through others.
func (s *side) precedes(name string, seen map[string]bool) string {
	if seen[name] || slices.Contains(gatherings, name) {
		return ""
	}
	seen[name] = true
	if milestone := s.awaited()[name]; milestone != "" {
		return milestone
	}
	later := s.related(name, "Before")
	for _, by := range s.wanters(name) {
		// A target waits for what it wants.
		if unit.Type(by) == "target" {
			later = append(later, by)
		}
	}
	for _, other := range later {
		if milestone := s.precedes(other, seen); milestone != "" {
			return milestone
		}
	}
	return ""
}

// awaited maps the milestones, and the units that their own files wait for, to a milestone.
func (s *side) awaited() map[string]string {
	if s.early != nil {
		return s.early
	}
	s.early = map[string]string{}
	for _, name := range milestones {
		s.early[name] = name
	}
	for queue := slices.Clone(milestones); len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		keys := []string{"After", "Requires", "BindsTo", "PartOf"}
		if unit.Type(name) == "target" {
			keys = append(keys, "Wants")
		}
		for _, first := range s.related(name, keys...) {
			if s.early[first] == "" && !slices.Contains(gatherings, first) {
				s.early[first] = s.early[name]
				if unit.Type(first) == "target" {
					queue = append(queue, first)
				}
			}
		}
	}
	return s.early
}
