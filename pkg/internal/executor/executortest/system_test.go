package executortest

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/host/system"
	"github.com/mcagent/mcagent/test/rig"
)

func TestJobsChangeUnitsAsSystemdWould(t *testing.T) {
	s := New("a.service", "b.service", "c.service")
	s.Hook = func(request string) error {
		return map[string]error{"restart c.service": errors.New("it crashed")}[request]
	}
	rig.Must(t, errors.Join(s.RunJob(t.Context(), system.Restart, "a.service"), s.RunJob(t.Context(), system.Reload, "a.service")))
	rig.Must(t, errors.Join(s.RunJob(t.Context(), system.Stop, "b.service"), s.QueueJob(t.Context(), system.Stop, "mcagent-guard.timer")))
	rig.Equal(t, "the hook fails the job", s.RunJob(t.Context(), system.Restart, "c.service") != nil, true)

	active, _ := s.ActiveUnits(t.Context())
	rig.Equal(t, "the active units", strings.Join(active, " "), "a.service")
	a, _ := s.Unit(t.Context(), "a.service")
	rig.Equal(t, "the runs after a restart and a reload", a.Run, 2)
	c, _ := s.Unit(t.Context(), "c.service")
	rig.Equal(t, "the unit whose job failed", c.Active, "failed")
	rig.Equal(t, "the requests", strings.Join(s.Requests(), ", "), "restart a.service, reload a.service, stop b.service, restart c.service")
	rig.Equal(t, "the requests since", len(s.Requests()), 0)
}

func TestTheSystemIsStoppingFromARebootUntilTheBoot(t *testing.T) {
	s := New()
	before, _ := s.BootID()
	s.Advance(time.Hour)
	rig.Must(t, s.Reboot(t.Context()))
	state, _ := s.SystemState(t.Context())
	rig.Equal(t, "the state", state, "stopping")
	rig.Equal(t, "a second reboot fails", s.Reboot(t.Context()) != nil, true)
	s.Boot()
	if after, _ := s.BootID(); after == before || s.Stopping() || s.Uptime() != 0 {
		t.Errorf("the boot %s is stopping: %t, and has been up for %s", after, s.Stopping(), s.Uptime())
	}
}
