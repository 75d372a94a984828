package daemon

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/mcagent/mcagent/test/rig"
)

func TestARepairBacksOffWhileTheFileKeepsChanging(t *testing.T) {
	b := newTestbed(t, "drift: {default: repair}")
	b.declare("/etc/motd", "ours")
	b.pass(t.Context())
	b.editByHand("/etc/motd", "theirs")
	b.pass(t.Context())
	for _, pause := range []time.Duration{10 * time.Second, 20 * time.Second, 40 * time.Second} {
		rig.Equal(t, "the file", b.file("/etc/motd"), "ours")
		b.editByHand("/etc/motd", "theirs")
		rig.Equal(t, "the pause", b.passAndSleep(), pause)
		rig.Equal(t, "the file meanwhile", b.file("/etc/motd"), "theirs")
		b.pass(t.Context())
	}
}

func TestTheFullCheckFindsWhatNoEventShowed(t *testing.T) {
	b := newTestbed(t, "")
	b.declare("/etc/motd", "ours")
	rig.Equal(t, "the pause", b.passAndSleep(), time.Hour)
	rig.Must(t, os.Chmod(b.root+"/etc/motd", 0o600))
	b.passAndSleep()
	rig.Equal(t, "the drift", fmt.Sprint(b.Drifted, b.Drift[0].Name), "1/etc/motd")
}

func TestBeingStoppedBeforeARepairIsNotCounted(t *testing.T) {
	b := newTestbed(t, "drift: {default: repair}")
	b.declare(journald, "ours")
	b.pass(t.Context())
	b.editByHand(journald, "theirs")
	b.refreshDrift(t.Context())
	b.passAndStop()
	rig.Equal(t, "the file", b.file(journald), "theirs")
	b.pass(t.Context())
	rig.Equal(t, "the file, with no pause", b.file(journald), "ours")
}

func TestDriftBlocksAnUpdateUntilTheConfigDeclaresIt(t *testing.T) {
	b := newTestbed(t, "drift: {default: block}")
	b.declare("/etc/motd", "ours")
	b.pass(t.Context())
	b.editByHand("/etc/motd", "theirs")
	b.declare("/etc/motd", "newer")
	b.pass(t.Context())
	rig.Contains(t, b.Blocked, "/etc/motd was changed by hand")
	rig.Equal(t, "the file and the state", b.file("/etc/motd")+" "+string(b.report().State), "theirs Degraded")

	b.declare("/etc/motd", "theirs")
	b.pass(t.Context())
	rig.Equal(t, "the block and the generation", fmt.Sprint(b.Blocked, b.status.Generation), "2")
}

func TestOnlyARepairThatNeedsNoDrainGoesBeforeAWaitingUpdate(t *testing.T) {
	b := newTestbed(t, nightly)
	b.setPolicy("{paths: [/etc/light], actions: [none], drift: repair}", "{paths: [/etc/heavy], actions: [drain], drift: repair}")
	b.declare("/etc/light", "ours", "/etc/heavy", "ours")
	b.passAndSleep()
	b.pass(t.Context())
	b.clock = b.clock.Add(12 * time.Hour)
	b.declare("/etc/light", "ours", "/etc/heavy", "ours", "/etc/unknown", "a")
	b.pass(t.Context())

	b.editByHand("/etc/light", "theirs")
	b.editByHand("/etc/heavy", "theirs")
	b.pass(t.Context())
	b.pass(t.Context())
	rig.Equal(t, "the files", b.file("/etc/light")+" "+b.file("/etc/heavy"), "ours theirs")
	rig.Equal(t, "why the other repair waits", b.Drift[0].Waiting, "the update goes first")
	rig.Contains(t, b.Waiting, "window opens")
}

func TestRepairsThatDrainStopAtTheLimit(t *testing.T) {
	b := newTestbed(t, drainHooks)
	b.setPolicy("{paths: [/etc/a], actions: [drain], drift: repair}")
	b.declare("/etc/a", "ours")
	b.pass(t.Context())
	for _, want := range []string{"ours", "ours", "theirs"} {
		b.clock = b.clock.Add(time.Hour)
		b.editByHand("/etc/a", "theirs")
		b.pass(t.Context())
		rig.Equal(t, "the file", b.file("/etc/a"), want)
	}
	rig.Contains(t, b.Drift[0].Waiting, "2 repairs have drained")
}
