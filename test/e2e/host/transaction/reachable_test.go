//go:build e2e

package transaction

import (
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

func TestAHostKeepsItsSSHAndItsGatewayUnlessATrialGivesThemUp(t *testing.T) {
	h := start(t, rig.Options{Network: rig.NewNetwork(t), Enable: []string{"ssh.service"}})
	h.WriteFile("/etc/mcagent/policy.d/wall.yaml", rig.Policy("rules:", "- {paths: [/etc/wall.nft], actions: [run: [nft, -f, /etc/wall.nft]]}"), 0o644)
	h.Sh("ip route replace default via " + rig.Gateway + `
		mkdir -p /root/.ssh; ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519; cp /root/.ssh/id_ed25519.pub /root/.ssh/authorized_keys`)
	const ssh = "ssh -q -o StrictHostKeyChecking=no "
	wall := func(rules string) rig.Files {
		return conf("old").With("/etc/ssh/sshd_config.d/port.conf", "Port 2222\n").
			With("/etc/wall.nft", "flush ruleset\ntable inet wall { chain in { type filter hook input priority 0; "+rules+"}; }\n")
	}

	// sshd may move. Asked over SSH, that is a trial, which the same connection cannot confirm.
	said := h.Sh("echo y | " + ssh + "-tt 127.0.0.1 'sudo mcagent apply " + h.stage("moved", wall("")) + " && ! sudo mcagent confirm'")
	rig.Contains(t, said, "so it is a trial", "is on trial", "log in again, to show")
	h.Sh(ssh + "-p 2222 127.0.0.1 mcagent confirm")
	h.Reaches("Done", 2)

	rig.Contains(t, h.apply(1, wall("tcp dport 2222 reject; ")), "sshd no longer answers")
	h.Sh(ssh + "-p 2222 127.0.0.1 true")

	rig.Contains(t, h.apply(0, wall("iif eth0 drop; "), "--try", "5m"), "confirm only if this is meant: its gateway "+rig.Gateway+" does not answer")
	h.Mcagent(0, "confirm")
	h.Reaches("Done", 3)

	// A gateway that is already silent blocks nothing, and a config may turn sshd off.
	h.Mcagent(0, "apply", "--yes", h.stage("off", wall("iif eth0 drop; "), "systemd: {units: [{name: ssh.service, mask: true}]}"))
	rig.Equal(t, "sshd", h.Property("ssh.service", "ActiveState"), "inactive")
}
