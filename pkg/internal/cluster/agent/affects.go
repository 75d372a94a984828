package agent

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/executor/program"
	"github.com/mcagent/mcagent/pkg/internal/reach"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

// podWords begin the words, in a path, a unit or a command, that stand for what pods depend on.
// Each distribution has places of its own, so this goes by name. A needless match costs only a probe.
var podWords = []string{
	// The kubelet and the runtime.
	"kube", "microk8s", "k0s", "k3s", "rke2", "rancher", "container", "crio", "docker", "runc", "crun", "runsc", "kata", "apparmor", "selinux",
	// The network.
	"cni", "calico", "cilium", "flannel", "multus", "openvswitch", "ovs", "network", "netplan", "netfilter", "nmcli", "resolv",
	"nft", "iptables", "ip6tables", "firewall", "ufw",
	// The kernel's settings.
	"sysctl", "modprobe", "modules",
}

var notInWord = regexp.MustCompile(`[^a-z0-9]+`)

// affectsPods reports whether an update touches the runtime, the kubelet, the network or the boot.
// Any package may, through those that it brings along.
func affectsPods(u reach.Update) bool {
	return u.Packages || slices.ContainsFunc(u.Paths, func(op plan.PathOp) bool { return hasPodWord(op.Path) }) ||
		slices.ContainsFunc(u.Actions, func(a plan.Action) bool {
			return a.Type == policy.Drain || a.Type == policy.Reboot || slices.ContainsFunc(append(program.UnitsOf(a), a.Command...), hasPodWord)
		})
}

func hasPodWord(text string) bool {
	return slices.ContainsFunc(notInWord.Split(strings.ToLower(text), -1), func(word string) bool {
		return slices.ContainsFunc(podWords, func(start string) bool { return strings.HasPrefix(word, start) })
	})
}
