package daemon

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/member"
	"github.com/mcagent/mcagent/test/rig"
)

func TestARequestToVerifyIsAnsweredAsOfNow(t *testing.T) {
	b := newTestbed(t, "")
	b.declare("/etc/motd", "ours")
	b.pass(t.Context())
	rig.Must(t, os.WriteFile(b.root+"/etc/motd", []byte("theirs"), 0o644)) // The loop is not told.
	b.want.Instructions.Drift.Verify = 1
	b.pass(t.Context())
	answer := b.reporter.newest.Feedback.Drift
	rig.Equal(t, "the answer", fmt.Sprint(answer.Request, len(answer.Changes), answer.Changes[0].Name), "1 1/etc/motd")
	rig.Equal(t, "the file", b.file("/etc/motd"), "theirs")
}

func TestARepairThatThePoolAsksForDrainsOnlyWithASlotAndInTheWindow(t *testing.T) {
	b := newTestbed(t, nightly)
	b.setPolicy("{paths: [/etc/light], actions: [none]}", "{paths: [/etc/heavy], actions: [drain], drift: block}")
	b.declare("/etc/light", "ours", "/etc/heavy", "ours")
	b.passAndSleep()
	b.pass(t.Context())
	b.clock = b.clock.Add(12 * time.Hour)
	b.editByHand("/etc/light", "theirs")
	b.editByHand("/etc/heavy", "theirs")
	check := func(when, files string, want member.Repair) {
		t.Helper()
		b.pass(t.Context())
		b.pass(t.Context())
		rig.Equal(t, "the files "+when, b.file("/etc/light")+" "+b.file("/etc/heavy"), files)
		rig.Equal(t, "the answer "+when, b.reporter.newest.Feedback.Repair, want)
	}
	check("unasked", "theirs theirs", member.Repair{})
	b.want.Instructions.Drift.Repair = 1
	check("with no slot", "ours theirs", member.Repair{Request: 1, NeedsSlot: true})
	b.want.Instructions.Drift.RepairHasSlot = true
	check("outside the window", "ours theirs", member.Repair{Request: 1, NeedsSlot: true})
	b.restart()
	b.clock = b.clock.Add(6*24*time.Hour + 12*time.Hour)
	check("in the window", "ours ours", member.Repair{Request: 1, Ended: true})
	b.editByHand("/etc/light", "theirs")
	check("after the request has ended", "theirs ours", member.Repair{Request: 1, Ended: true})
}

func TestARepairThatThePoolAsksForEndsOnlyAfterItsReboot(t *testing.T) {
	b := newTestbed(t, "drift: {default: block}")
	b.declare("/etc/unknown", "ours")
	b.pass(t.Context())
	b.reboot()
	b.pass(t.Context())
	b.editByHand("/etc/unknown", "theirs")
	b.declare("/etc/unknown", "newer") // The drift blocks this target, which must not hold the repair up.
	b.want.Instructions.Drift = member.DriftRequests{Repair: 1, RepairHasSlot: true}
	b.pass(t.Context())
	rig.Equal(t, "the file, and whether the repair has ended", fmt.Sprint(b.file("/etc/unknown"), b.PoolRepair.Ended), "oursfalse")
	for range 2 {
		b.reboot()
		b.pass(t.Context())
	}
	rig.Equal(t, "the answer", b.reporter.newest.Feedback.Repair, member.Repair{Request: 1, Ended: true})
	rig.Equal(t, "the file", b.file("/etc/unknown"), "newer")
}

func TestARepairThatFailsEndsAndSaysWhy(t *testing.T) {
	b := newTestbed(t, "")
	b.setPolicy("{paths: [/etc/a], actions: [{run: [check]}]}")
	b.declare("/etc/a", "ours")
	b.pass(t.Context())
	b.editByHand("/etc/a", "theirs")
	b.system.Hook = func(string) error {
		if b.file("/etc/a") == "ours" {
			return errors.New("it broke")
		}
		return nil
	}
	b.want.Instructions.Drift.Repair = 1
	b.pass(t.Context())
	rig.Equal(t, "it has ended", b.reporter.newest.Feedback.Repair.Ended, true)
	rig.Contains(t, b.reporter.newest.Feedback.Repair.Error, "/etc/a", "it broke")
}
