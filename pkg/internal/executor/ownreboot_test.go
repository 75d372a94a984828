package executor

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/executor/planning"
	"github.com/mcagent/mcagent/test/rig"
)

// withRebootingUnit declares an enabled unit that reboots the host, beside a file that only a boot reads.
func withRebootingUnit() planning.Target {
	return target(files{
		webConf: "old", bootConf: "new",
		"/etc/systemd/system/once.service":                         "[Service]\nType=oneshot\nExecStart=/bin/systemctl reboot\n",
		"/etc/systemd/system/multi-user.target.wants/once.service": "->/etc/systemd/system/once.service",
	})
}

func TestANodeStaysDrainedAndLockedOverAUnitsOwnReboot(t *testing.T) {
	m := serving(t)
	node, next := m.addNode(), withRebootingUnit()
	_ = m.expect(Rebooting, next, consent)
	node.want("lock", "drain", "drain")

	// The unit takes a while to ask for its reboot.
	m.reboot()
	m.write(scheduledShutdown, "")
	m.with(true, func(e *Engine) {
		e.sleep = func(ctx context.Context, _ time.Duration) error { return m.sys.Reboot(ctx) }
		if out, err := e.Run(t.Context(), next, consent); err != nil || out.Result != Rebooting {
			t.Fatalf("got %+v, %v", out, err)
		}
	})
	node.want()

	rig.Must(t, os.Remove(m.root+scheduledShutdown))
	m.reboot()
	_ = m.expect(Done, next, consent)
	node.want("undrain", "unlock")
}

func TestAOneTimeBootEntryOutlastsAUnitsOwnReboot(t *testing.T) {
	m := serving(t)
	boot := m.addBoot()
	_ = m.expect(Rebooting, withArguments(withRebootingUnit(), "nosmt"), consent)
	m.reboot()
	boot.next = nil
	m.reboot()
	if n := m.leaveToGuard(); n != 1 {
		t.Errorf("the guard rebooted %d times", n)
	}
	m.wantStatus(StateDone, 2)
	equal(t, "the arguments", boot.running, []string{"nosmt"})
}
