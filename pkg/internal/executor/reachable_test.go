package executor

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/reach"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/test/rig"
)

// fakeProber goes by what the service and the boot have read. "cut" blocks the source,
// "no route" loses the route, and "outage" is when the source itself goes down.
type fakeProber struct {
	m    *machine
	down bool
	// needsAgent is as for a process that is not the agent in its pod.
	needsAgent bool
}

func (m *machine) addProber() *fakeProber {
	p := &fakeProber{m: m}
	m.prober = p
	m.apply(target(files{webConf: "old"}))
	return p
}

func (p *fakeProber) runsOn(text string) bool { return p.m.serving == text || p.m.booted == text }

func (p *fakeProber) Before(ctx context.Context, _ reach.Update, _ string, earlier *store.Reachable) *store.Reachable {
	if earlier != nil || p.CheckSource(ctx, store.Source{}) != nil {
		return earlier
	}
	return &store.Reachable{Source: &store.Source{Remote: true}}
}

func (p *fakeProber) CheckHost(context.Context, store.Reachable) error {
	if p.runsOn("no route") {
		return errors.New("it has lost its default route")
	}
	return nil
}

func (p *fakeProber) CheckSource(context.Context, store.Source) error {
	if p.needsAgent {
		return reach.ErrNeedsAgent
	} else if p.down = p.down || p.runsOn("outage"); p.down || p.runsOn("cut") {
		return errors.New("no answer")
	}
	return nil
}

func TestAnUpdateThatCutsTheHostOffRollsBack(t *testing.T) {
	m := newMachine(t)
	m.addProber()
	for text, cause := range map[string]string{"cut": "no answer", "no route": "default route"} {
		wantError(t, m.expect(RolledBack, target(files{webConf: text}), Options{}), "cuts the host off", cause)
		m.wantStatus(StateDegraded, 1)
		rig.Equal(t, "the service", m.serving, "old")
	}

	// The guard knows from the journal what worked before the reboot.
	rig.Must(t, m.expect(Rebooting, target(files{webConf: "old", bootConf: "cut"}), Options{Reboot: true}))
	rig.Equal(t, "the reboots", m.leaveToGuard(), 2)
	rig.Contains(t, m.wantStatus(StateDegraded, 1).Failure.Error, "cuts the host off")
}

func TestOnlyATrialThatWasAskedForMayCutTheHostOff(t *testing.T) {
	m := newMachine(t)
	m.addProber()
	cut := target(files{webConf: "no route"})
	wantError(t, m.expect(RolledBack, cut, Options{Trial: time.Hour, TrialLogin: "a login"}), "cuts the host off")
	rig.Must(t, m.expect(OnTrial, cut, Options{Trial: time.Hour}))
	m.with(true, func(e *Engine) {
		_, err := e.Confirm(t.Context())
		rig.Must(t, err)
	})
	m.wantStatus(StateDone, 2)
}

func TestASourceThatIsDownPostponesTheUpdate(t *testing.T) {
	m := newMachine(t)
	p := m.addProber()
	next := numbered(target(files{webConf: "outage"}), "server", 2)
	for range 3 {
		p.down = false
		rig.Must(t, m.expect(Waiting, next, Options{}))
		m.wantStatus(StateDone, 1)
		m.wantFile(webConf, "old")

		// While the source is down, another try would skip the check.
		m.sys.Requests()
		rig.Must(t, m.expect(Waiting, next, Options{}))
		m.wantRequests()
	}
	p.down = false
	wantError(t, m.expect(RolledBack, next, Options{}), "cuts the host off")

	// A host that has no source in reach takes any other target unchecked.
	m.apply(numbered(target(files{webConf: "cut"}), "server", 3))
}

func TestTheGuardLeavesToTheAgentAConnectionThatOnlyItCanMake(t *testing.T) {
	m := newMachine(t)
	p := m.addProber()
	rig.Must(t, m.expect(Rebooting, target(files{webConf: "old", bootConf: "new"}), Options{Reboot: true}))
	m.reboot()
	p.needsAgent = true
	m.guard()
	rig.Contains(t, m.status().Update.Waiting, "the agent, to connect")
	p.needsAgent = false
	_, err := m.resume(Options{})
	rig.Must(t, err)
	m.wantStatus(StateDone, 2)
}
