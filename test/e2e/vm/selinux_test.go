//go:build e2e

package vm

import (
	"testing"

	"github.com/mcagent/mcagent/test/rig"
	"github.com/mcagent/mcagent/test/rig/vm"
)

func TestSELinuxLabels(t *testing.T) {
	g := start(t, vm.GRUB)
	id := g.bootID()
	g.Sh(`mv /etc/selinux.off /etc/selinux; sed -i 's/quiet/security=selinux quiet/' /etc/default/grub; update-grub
		setfiles -F /etc/selinux/default/contexts/files/file_contexts /; systemd-run systemctl reboot`)
	g.WaitReboot(id)

	// mislabelled lists what the policy would label otherwise.
	const mislabelled = "restorecon -nvRF /etc /home /srv /root /usr/local"
	label := func(path string) string { return g.Sh("stat -c %C " + path) }
	g.Sh("restorecon -RF /etc; echo old >/etc/motd; chcon -t public_content_t /etc/motd; setenforce 1")
	rig.Equal(t, "the mode", g.Sh("getenforce"), "Enforcing")
	shadow := label("/etc/shadow")

	files := conf("one").With("/etc/motd", "new").With("/etc/data/deep/file", "x").With("/usr/local/bin/tool", "#!/bin/sh\n")
	g.WriteFile("/var/next.bu", files.Butane(`  links: [{path: /etc/data/link, target: deep}]
passwd:
  users: [{name: alice, password_hash: "$6$a$b", ssh_authorized_keys: [ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGb1]}]
systemd:
  units: [{name: extra.service, enabled: true, contents: "[Service]\nExecStart=sleep 1d\n[Install]\nWantedBy=multi-user.target\n"}]
`))
	g.Sh("mcagent apply --max-disruption restart /var/next.bu")
	rig.Equal(t, "what is mislabelled", g.Sh(mislabelled), "")
	rig.Equal(t, "the label of shadow", label("/etc/shadow"), shadow)
	rig.Contains(t, label("/home/alice/.ssh/authorized_keys"), "ssh_home_t")
	g.Sh("systemctl is-active extra; mcagent verify")

	// Only the guard can end a trial, so systemd must be allowed to run it.
	g.WriteFile("/var/trial.bu", conf("two").Butane())
	g.Sh("mcagent apply --try 1s /var/trial.bu")
	g.Reaches("Degraded", 1)
	rig.Equal(t, "what is served", g.Sh("cat /run/serving"), "one")
	g.Await("the guard to go", `test -z "$(find /etc -name '*mcagent-*')"`)
	rig.Equal(t, "what is mislabelled after a rollback", g.Sh(mislabelled), "")

	g.Sh("mcagent release --restore")
	rig.Contains(t, label("/etc/motd"), "public_content_t")
}
