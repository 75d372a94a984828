package reach

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

// Update is what a plan writes and runs.
type Update struct {
	Paths   []plan.PathOp
	Actions []plan.Action
	// Packages is set if packages change. Paths is then empty until they have.
	Packages bool
}

func within(p, dir string) bool { return p == dir || strings.HasPrefix(p, dir+"/") }

// changesAgent reports whether it writes the daemon's flags, settings, certificates or unit.
func (u Update) changesAgent(source store.Source, resolve func(string) (string, error)) bool {
	files := append([]string{"/etc/mcagent"}, source.Files...)
	for _, file := range files {
		if real, err := resolve(file); err == nil {
			files = append(files, real)
		}
	}
	return slices.ContainsFunc(u.Paths, func(op plan.PathOp) bool {
		if within(op.Path, "/etc/mcagent/policy.d") || op.After.Type == plan.Directory {
			return false
		}
		ofUnit := source.Unit != "" && (path.Base(op.Path) == source.Unit || path.Base(path.Dir(op.Path)) == source.Unit+".d")
		return ofUnit || slices.ContainsFunc(files, func(file string) bool { return within(op.Path, file) })
	})
}

// turnsSSHOff reports whether it stops, masks or disables sshd, and starts no other form of it.
func (u Update) turnsSSHOff() bool {
	isSSH := func(unit string) bool {
		return slices.Contains([]string{"ssh.service", "sshd.service", "ssh.socket", "sshd.socket"}, unit)
	}
	var off, on bool
	for _, a := range u.Actions {
		off = off || isSSH(a.Unit) && a.Type == policy.Stop
		on = on || isSSH(a.Unit) && !a.IfActive && (a.Type == policy.Start || a.Type == policy.Restart)
	}
	for _, op := range u.Paths {
		if isSSH(path.Base(op.Path)) {
			enables := strings.HasSuffix(path.Dir(op.Path), ".wants")
			off = off || op.After.Target == "/dev/null" || enables && op.After.Type == plan.Absent
			on = on || enables && op.After.Type == plan.Symlink
		}
	}
	return off && !on
}

// accessPaths are the beginnings of the paths that set up the network, the firewall and sshd.
var accessPaths = []string{
	"/etc/systemd/network", "/etc/NetworkManager/", "/etc/network/", "/etc/netplan/", "/etc/sysconfig/network", "/etc/nmstate/",
	"/etc/iproute2/", "/etc/wireguard/", "/etc/dhcp/dhclient", "/etc/dhcpcd.conf", "/etc/wpa_supplicant/",
	"/etc/nftables", "/etc/iptables/", "/etc/firewalld/", "/etc/ufw/", "/etc/default/ufw", "/etc/ferm/", "/etc/shorewall",
	"/etc/sysconfig/nftables", "/etc/sysconfig/iptables", "/etc/sysconfig/ip6tables", "/etc/hosts.allow", "/etc/hosts.deny",
	"/etc/ssh/sshd_config", "/etc/ssh/ssh_host_", "/etc/default/ssh", "/etc/sysconfig/sshd", "/etc/pam.d/sshd",
}

var (
	accessUnit = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(^|/)(sshd?|systemd-networkd|NetworkManager|network(ing)?|wg-quick|nftables|ip6?tables|netfilter-persistent|firewalld?|ufw|ferm)(@[^/]*)?\.(service|socket)(\.d/|$)`)
	})
	accessCommand = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?m)(^|[\s/=;|&'"+!-])(nft|ip6?tables(-[a-z]+)*|firewall-cmd|ufw|nmcli|networkctl|netplan|ifup|ifdown|wg-quick|ip(\s+-\S+)*\s+(r|route|rule|a|addr|address|link))\s|^\s*net\.ipv[46]\.conf\.`)
	})
)

// AffectsAccess reports whether it changes the network, the firewall or sshd, going by
// the names of its paths, units and commands.
func (u Update) AffectsAccess() bool {
	return slices.ContainsFunc(u.Paths, func(op plan.PathOp) bool {
		return accessUnit().MatchString(op.Path) || slices.ContainsFunc(accessPaths, func(start string) bool { return strings.HasPrefix(op.Path, start) })
	}) || slices.ContainsFunc(u.Actions, func(a plan.Action) bool {
		return accessUnit().MatchString(a.Unit) || SetsUpNetwork(strings.Join(a.Command, " ")+" ")
	})
}

// SetsUpNetwork reports whether a unit, a script or a sysctl file changes the network or the firewall.
func SetsUpNetwork(text string) bool { return accessCommand().MatchString(text) }
