//go:build e2e

package vm

import (
	"testing"

	"github.com/mcagent/mcagent/test/rig"
	"github.com/mcagent/mcagent/test/rig/vm"
)

// These rules of the default policy reach the kernel, so no container can show them.
func TestRulesThatNeedAKernelOfTheirOwn(t *testing.T) {
	g := start(t, vm.GRUB)
	g.Sh(`systemctl unmask systemd-udevd.service systemd-udevd-control.socket systemd-udevd-kernel.socket
		systemctl start systemd-udevd auditd multipathd iscsid systemd-timesyncd`)
	const iscsid = "systemctl show -P MainPID iscsid"
	before := g.Sh(iscsid)
	files := rig.Files{
		"/etc/sysctl.d/a.conf":                 "vm.swappiness = 7\n",
		"/etc/modules-load.d/a.conf":           "dummy\n",
		"/etc/udev/rules.d/50-a.rules":         `SUBSYSTEM=="block", KERNEL=="vdb", SYMLINK+="tools"` + "\n",
		"/etc/audit/rules.d/50-a.rules":        "-w /etc/motd -p w\n-e 2\n",
		"/etc/multipath.conf":                  "defaults {\n polling_interval 7\n}\n",
		"/etc/iscsi/initiatorname.iscsi":       "InitiatorName=iqn.2000-01.example:a\n",
		"/etc/systemd/timesyncd.conf.d/a.conf": "[Time]\nNTP=192.0.2.1\n",
	}
	g.stage(machine{files: files})
	g.Sh("mcagent apply --max-disruption restart /var/next.yaml")
	for script, want := range map[string]string{
		"sysctl vm.swappiness":      "= 7",
		"lsmod":                     "dummy",
		"readlink /dev/tools":       "vdb",
		"auditctl -l":               "-w /etc/motd",
		"multipathd show config":    "polling_interval 7",
		"timedatectl show-timesync": "SystemNTPServers=192.0.2.1",
	} {
		rig.Contains(t, g.Sh(script), want)
	}
	rig.Equal(t, "iscsid is the same process", g.Sh(iscsid) == before, false)

	g.stage(machine{files: files.With("/etc/audit/rules.d/40-b.rules", "-w /etc/hosts\n")})
	rig.Contains(t, g.Sh("mcagent plan /var/next.yaml"), "the audit rules are locked", "Disruption: reboot")
}
