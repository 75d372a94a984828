package daemon

import (
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

func TestTheStatusDropsAWaitOfAnEarlierBoot(t *testing.T) {
	b := newTestbed(t, "")
	b.declare("/etc/unknown", "new")
	b.passAndSleep()
	waiting := func() string {
		status, err := Status(b.engine)
		rig.Must(t, err)
		return status.Daemon.Waiting
	}
	rig.Contains(t, waiting(), "reboot")
	b.system.Boot()
	rig.Equal(t, "the wait after the boot", waiting(), "")
}
