//go:build e2e

package transaction

import (
	"errors"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

func (h *host) wantBoots(n int) {
	h.t.Helper()
	if h.Boots() != n {
		h.t.Fatalf("the host has booted %d times, want %d", h.Boots(), n)
	}
}

func (h *host) awaitBoots(n int) {
	h.t.Helper()
	rig.Eventually(h.t, "a reboot", func() error {
		if h.Boots() < n {
			return errors.New("it has not come")
		}
		return nil
	})
}

func TestTheGuardCompletesAnUpdateAfterItsReboot(t *testing.T) {
	h := start(t, rig.Options{})
	h.rebootInto(h.stage("two", conf("two").With("/etc/boot.conf", "2")))
	if s := h.want("Done", "two"); s.Generation != 2 {
		t.Errorf("the host has generation %d", s.Generation)
	}
	h.wantBoots(2)

	// With no consent the update stays open, and any boot completes it.
	h.apply(3, conf("three").With("/etc/boot.conf", "3"))
	h.Mcagent(3, "resume")
	h.Reboot()
	h.want("Done", "three")
	h.wantBoots(3)
}

func TestAPowerCutBeforeTheRestartLosesNothing(t *testing.T) {
	h := start(t, rig.Options{})
	h.WriteFile("/etc/systemd/system/web.service.d/slow.conf", "[Service]\nTimeoutStopSec=100\nExecStop=/bin/sh -c 'touch /run/stopping; sleep 100'\n", 0o644)
	h.Sh("systemctl daemon-reload; rm -r /etc/systemd/system/web.service.d; mcagent apply --yes " + h.stage("new", conf("new")) + " >/dev/null 2>&1 &")
	h.Await("the restart to begin", "test -e /run/stopping")
	h.PowerCut()
	h.Boot()
	h.want("Done", "new")
}

func TestAChangeThatCutsTheNetworkIsRevertedAfterItsReboot(t *testing.T) {
	h := start(t, rig.Options{Network: rig.NewNetwork(t), Enable: []string{"nftables.service", "ssh.service"}})
	shipped := h.ReadFile("/etc/nftables.conf")
	h.WriteFile("/etc/mcagent/policy.d/network.yaml", `apiVersion: mcagent.io/v1
kind: Policy
spec:
  rules:
    - {paths: [/etc/nftables.conf], actions: [reboot], checks: [{tcp: "`+h.IP+`:22", timeout: 3s}]}
`, 0o644)
	const wall = "flush ruleset\ntable inet wall { chain input { type filter hook input priority 0; policy drop; }; }\n"
	h.rebootInto(h.stage("wall", conf("old").With("/etc/nftables.conf", wall)))
	rig.Contains(t, h.want("Degraded", "old").Failure.Error, h.IP+":22")
	h.wantBoots(3)
	if h.ReadFile("/etc/nftables.conf") != shipped {
		t.Error("the host's own rules are not back")
	}
	h.Await("the network", "ssh-keyscan -T 5 "+h.IP)
}

func TestATrialRevertsByItself(t *testing.T) {
	h := start(t, rig.Options{})
	h.apply(0, conf("kept"), "--try", "10m")
	h.Mcagent(0, "confirm")
	h.want("Done", "kept")

	h.Sh(`mcagent apply --yes --try 2s ` + h.stage("held", conf("held")) + ` >/dev/null 2>&1 &
		until grep -q held /run/serving; do sleep 0.02; done
		kill -9 $!; touch /run/go`)
	rig.Contains(t, h.want("Degraded", "kept").Failure.Error, "not confirmed")

	h.apply(0, conf("tried"), "--try", "8s")
	h.Mcagent(0, "plan", h.stage("other", conf("other")))
	h.PowerCut()
	if h.ReadFile("/etc/web.conf") != "tried" {
		t.Log("the trial ended before the reboot, as it may on a busy machine")
	}
	h.Boot()
	rig.Contains(t, h.want("Degraded", "kept").Failure.Error, "not confirmed")
}

func TestAnUpdateStaysOpenOverTheRebootOfItsOwnUnit(t *testing.T) {
	h := start(t, rig.Options{})
	// The unit is no oneshot, and outlasts its health check before it reboots.
	declared := conf("two").
		With("/etc/once.sh", "sleep 6; mcagent status -o json >/var/lib/once.stamp; systemctl reboot\n").
		With("/etc/systemd/system/once.service", "[Unit]\nConditionPathExists=!/var/lib/once.stamp\n[Service]\nExecStart=/bin/sh /etc/once.sh\n").
		With("/etc/systemd/system/web.service.d/once.conf", "[Unit]\nWants=once.service\n")
	rig.Contains(t, h.apply(3, declared), "once.service reboots the host in /etc/once.sh")
	h.Sh("test ! -e /var/lib/once.stamp")
	h.Exec("mcagent", "resume", "--reboot")
	h.awaitBoots(3)
	h.WaitReboot("")
	h.want("Done", "two")
	rig.Contains(t, h.ReadFile("/var/lib/once.stamp"), `"Working"`)

	// Its stamp now keeps it from running, so an edit needs no reboot.
	h.apply(0, declared.With("/etc/once.sh", "systemctl reboot\n"))
	h.wantBoots(3)
}

func TestAUnitThatRebootsAtEveryBootIsRolledBack(t *testing.T) {
	h := start(t, rig.Options{})
	h.apply(3, conf("loop").
		With("/etc/systemd/system/loop.service", "[Service]\nType=oneshot\nExecStart=/bin/systemctl reboot\n").
		With("/etc/systemd/system/web.service.d/loop.conf", "[Unit]\nWants=loop.service\n"))
	h.Exec("mcagent", "resume", "--reboot")
	// The fifth boot of the update undoes it, and the rollback takes one more.
	for boots := 2; boots <= 7; boots++ {
		h.awaitBoots(boots)
	}
	h.WaitReboot("")
	rig.Contains(t, h.want("Degraded", "old").Failure.Error, "kept rebooting")
}
