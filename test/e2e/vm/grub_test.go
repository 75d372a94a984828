//go:build e2e

package vm

import (
	"errors"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
	"github.com/mcagent/mcagent/test/rig/vm"
)

func TestGRUB(t *testing.T) {
	g := start(t, vm.GRUB)
	const pages = "hugepagesz=1G hugepages=0 hugepagesz=2M hugepages=8"
	g.update(machine{arguments: []string{pages, `bar="hello world"`, "x=$(id)", "y=a;b"}})
	g.Reaches("Done", 1)
	rig.Equal(t, "added", g.arguments(), "own=1 "+pages+` "bar=hello world" x=$(id) y=a;b`)
	rig.Contains(t, g.Mcagent(0, "status"), "grub")

	// A kernel's package runs its hooks.
	g.update(machine{arguments: []string{"x=2"}})
	g.Reaches("Done", 2)
	id := g.bootID()
	g.Sh("/etc/kernel/postinst.d/zz-update-grub; systemd-run reboot")
	g.WaitReboot(id)
	rig.Equal(t, "changed", g.arguments(), "own=1 x=2")

	g.WriteFile("/var/without.bu", "{variant: fcos, version: 1.5.0, kernel_arguments: {should_not_exist: [own=1, gone]}}")
	g.Sh("mcagent apply /var/without.bu || test $? = 3")
	g.reboot()
	g.Reaches("Done", 3)
	rig.Equal(t, "removed", g.arguments(), "")
	g.update(machine{})
	g.Reaches("Done", 4)
	rig.Equal(t, "the host's own", g.arguments(), "own=1")
	rig.Equal(t, "what is left", g.Sh("ls /etc/default/grub.d /boot/grub | grep -c 'mcagent\\|custom' || true"), "0")

	// The running kernel has this argument.
	g.stage(machine{arguments: []string{"own=1"}})
	g.Sh("mcagent apply --max-disruption none /var/next.yaml")
}

func TestAResetLeavesAKernelThatDoesNotBoot(t *testing.T) {
	g := start(t, vm.GRUB)
	// With these, GRUB saves each entry that it boots as the default, unless it knows that the boot is a one-time one.
	g.Sh(`printf 'GRUB_DEFAULT=saved\nGRUB_SAVEDEFAULT=true\n' >>/etc/default/grub; update-grub 2>&1`)
	g.apply(machine{arguments: []string{"rdinit=/nowhere"}, files: conf("new")})
	g.Sh("systemd-run /run/tools/mcagent resume --reboot")
	rig.Eventually(t, "the panic", func() error {
		if !strings.Contains(g.Console(), "Kernel panic") {
			return errors.New("there is none")
		}
		return nil
	})
	g.PowerCut()
	g.Boot()
	rig.Contains(t, g.Reaches("Degraded", 0).Failure.Error, "rdinit=/nowhere is missing")
	rig.Equal(t, "the arguments", g.arguments(), "own=1")
	g.Sh("test ! -e /etc/web.conf; ! grep rdinit /boot/grub/*.cfg")
	rig.Contains(t, g.Sh("grub-editenv list"), "saved_entry=gnulinux")
}
