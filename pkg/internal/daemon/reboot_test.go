package daemon

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/executor"
	"github.com/mcagent/mcagent/pkg/internal/host/system"
	"github.com/mcagent/mcagent/pkg/internal/member"
	"github.com/mcagent/mcagent/test/rig"
)

const rebootMarker = "/var/run/reboot-required"

// newRebootTestbed has a host with a config, and a request for a reboot that is not yet granted.
func newRebootTestbed(t *testing.T, settings string) *testbed {
	t.Helper()
	b := newTestbed(t, settings)
	b.setPolicy("{paths: [/etc/motd], actions: [none]}")
	b.declare("/etc/motd", "ours")
	b.want.Instructions.Reboot = member.RebootRequest{At: b.clock}
	b.pass(t.Context())
	rig.Equal(t, "the requests before the grant", b.requests(), "")
	return b
}

// passAfterChange does a pass as after a notice from the source, and returns what the system was asked.
func (b *testbed) passAfterChange() string {
	b.wait = wait{}
	b.pass(b.t.Context())
	return b.requests()
}

func (b *testbed) grantReboot() string {
	b.want.Instructions.Reboot.Granted = true
	return b.passAfterChange()
}

func (b *testbed) rebootFeedback() member.RebootFeedback { return b.reporter.newest.Feedback.Reboot }

func (b *testbed) rebootOutcome() string {
	return fmt.Sprint(b.report().State, ", ended: ", b.rebootFeedback().Ended)
}

func TestAGrantedRebootDrainsRebootsOnceAndLeavesDriftAlone(t *testing.T) {
	b := newRebootTestbed(t, drainHooks)
	b.editByHand("/etc/motd", "theirs")
	rig.Equal(t, "the requests", b.grantReboot(), "run leave, run leave, reboot")
	b.restart()
	rig.Equal(t, "a new daemon's requests while the host goes down", b.passAfterChange(), "")
	rig.Equal(t, "the outcome", b.rebootOutcome(), "Working, ended: false")

	b.reboot()
	rig.Equal(t, "the requests after the boot", b.passAfterChange(), "run join")
	b.reboot()
	rig.Equal(t, "the requests after a further boot", b.passAfterChange(), "")
	rig.Equal(t, "the outcome", b.rebootOutcome(), "Done, ended: true")
	rig.Equal(t, "the file and the generation", fmt.Sprint(b.file("/etc/motd"), " ", b.status.Generation), "theirs 1")
}

func TestAConfigsRebootSatisfiesARequest(t *testing.T) {
	b := newRebootTestbed(t, "")
	b.declare("/etc/motd", "ours", "/etc/uncovered", "x")
	rig.Equal(t, "the requests", b.grantReboot(), "reboot")
	b.reboot()
	rig.Equal(t, "the requests after the boot", b.passAfterChange(), "")
	rig.Equal(t, "the outcome", b.rebootOutcome(), "Done, ended: true")
}

func TestAHarmlessConfigPassesARebootThatABlockerHolds(t *testing.T) {
	b := newRebootTestbed(t, "blockers: [{command: [blocker]}]")
	b.failOn("blocker")
	rig.Equal(t, "the requests", b.grantReboot(), "run blocker")
	b.declare("/etc/motd", "newer")
	b.passAfterChange()
	rig.Equal(t, "the file", b.file("/etc/motd"), "newer")
	b.system.Hook = nil
	rig.Contains(t, b.passAfterChange(), "reboot")
}

func TestARebootCanBeCalledOffUntilTheHostGoesDown(t *testing.T) {
	for name, passes := range map[string]int{"before the drain": 0, "after the drain": 2} {
		t.Run(name, func(t *testing.T) {
			b := newRebootTestbed(t, drainHooks+"blockers: [{command: [blocker]}]")
			b.system.Hook = func(request string) error {
				if request != "run blocker" {
					return nil
				} else if passes--; passes < 0 {
					return errors.New("not now")
				}
				return nil
			}
			drained := passes > 0
			b.grantReboot()
			rig.Equal(t, "it is drained", b.status.Drained, drained)
			b.system.Hook, b.want.Instructions.Reboot.Cancelled = nil, true
			rig.Equal(t, "the requests", b.passAfterChange(), map[bool]string{true: "run join"}[drained])
			rig.Equal(t, "the outcome", b.rebootOutcome(), "Done, ended: true")
		})
	}
}

func TestAHostThatIsUnhealthyAfterItsRebootStaysDrainedAndRebootsNoMore(t *testing.T) {
	b := newRebootTestbed(t, drainHooks)
	running := system.UnitStatus{Load: "loaded", Active: "active", Enabled: true, Run: 1}
	b.system.SetUnit("web.service", running)
	b.grantReboot()
	b.system.SetUnit("web.service", system.UnitStatus{Load: "loaded", Active: "failed", Enabled: true, Run: 2})
	b.reboot()
	b.sleeps(3)
	rig.Equal(t, "the outcome", b.requests()+b.rebootOutcome(), "Degraded, ended: false")
	rig.Contains(t, b.report().Error, "not healthy after its reboot", "web.service")

	// A cluster's retry is a new generation of the same config.
	b.want.Generation, b.want.Retry = 2, "2"
	rig.Equal(t, "the outcome of a retry", b.passAfterChange()+b.rebootOutcome(), "Degraded, ended: false")

	b.want.Instructions.Reboot.At = b.clock.Add(time.Second)
	rig.Contains(t, b.passAfterChange(), "reboot")
	b.system.SetUnit("web.service", running)
	b.reboot()
	rig.Equal(t, "the outcome of a second request", b.passAfterChange()+"; "+b.rebootOutcome(), "run join; Done, ended: true")
}

func TestARebootWaitsForItsWindowWithNoUpdateOpen(t *testing.T) {
	b := newRebootTestbed(t, nightly)
	rig.Equal(t, "the requests", b.grantReboot(), "")
	rig.Equal(t, "the obstacle", b.rebootFeedback().Obstacle, "the maintenance window opens at 2030-01-07 23:00:00 UTC")
	rig.Equal(t, "the state", b.report().State, executor.StateDone)
	rig.Equal(t, "the sleep", b.passAndSleep(), 11*time.Hour)
	rig.Contains(t, b.passAfterChange(), "reboot")
}

func TestAHostWhoseSettingsForbidItIsNotRebooted(t *testing.T) {
	for settings, obstacle := range map[string]string{"reboot: external": "reboot: external", "maxDisruption: drain": "maxDisruption", "observeOnly: true": "only observes"} {
		t.Run(settings, func(t *testing.T) {
			b := newRebootTestbed(t, settings)
			rig.Equal(t, "the requests and the marker", b.grantReboot()+b.file(rebootMarker), "")
			rig.Contains(t, b.rebootFeedback().Obstacle, obstacle)
		})
	}
}

func TestTheStatusSaysSinceWhenARebootIsRequired(t *testing.T) {
	b := newTestbed(t, "")
	b.editByHand(rebootMarker, "")
	b.editByHand(rebootMarker+".pkgs", "libc6\n")
	b.passAndSleep()
	b.restart()
	b.passAndSleep()
	st, err := Status(b.engine)
	rig.Must(t, err)
	const want = "needs a reboot since 2030-01-07 12:00:00 UTC, for /var/run/reboot-required (libc6)"
	rig.Contains(t, fmt.Sprint(st.Daemon.Lines()), want)
	rig.Contains(t, b.report().statusLine(0), want)
	rig.Equal(t, "the metric", b.gauges().RebootWantedSince.Unix(), 1894017600)

	rig.Must(t, os.Remove(b.root+rebootMarker))
	b.passAndSleep()
	rig.Equal(t, "the metric", b.gauges().RebootWantedSince.IsZero(), true)
}
