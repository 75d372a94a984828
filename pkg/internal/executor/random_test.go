package executor

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/executor/planning"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/policy"
)

// Whatever operators, agents, the guard, faults and boots do, and in whatever
// order, no transition breaks an invariant of the transaction, and a host with
// no open update has the files of its generation.
func TestRandomHistoriesKeepTheInvariants(t *testing.T) {
	t.Parallel()
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			m := newMachine(t)
			m.apply(target(files{webConf: "old"}))
			if m.addBoot(); seed%2 == 0 {
				m.addNode()
				m.health = func(context.Context, time.Time, []string) error { return m.onStep("health") }
			}
			for range 40 {
				fault := []func() error{kill, func() error { return errors.New("injected") }}[random.IntN(2)]
				m.interrupt(random.IntN(60), fault, func() {
					if err := m.randomEvent(random); errors.Is(err, store.ErrInconsistent) {
						t.Fatal(err)
					}
				})
				m.wantNoDriftUnlessOpen()
			}
		})
	}
}

func (m *machine) randomEvent(random *rand.Rand) (err error) {
	ctx, opts := m.t.Context(), Options{Reboot: random.IntN(2) == 0}
	if m.node != nil {
		m.node.errs["permit"] = []error{nil, nil, nil, errors.New("the window")}[random.IntN(4)]
	}
	switch event := random.IntN(12); {
	case event == 0 || m.sys.Stopping():
		m.reboot()
	case event == 1:
		m.pass(time.Hour)
	case event == 2:
		m.with(false, func(e *Engine) { _, err = e.Confirm(ctx) })
	case event == 3:
		m.with(false, func(e *Engine) { _, err = e.Abort(ctx, false, opts) })
	case event == 4:
		// An operator works on the disk from a rescue system.
		m.with(false, func(e *Engine) { e.System = nil; _, err = e.Resume(ctx, opts) })
	case event == 5:
		_, err = m.resume(opts)
	case event <= 7:
		m.sys.SetDead(true)
		defer m.sys.SetDead(false)
		m.with(false, func(e *Engine) { _, _, err = e.guardOnce(ctx) })
	default:
		opts.Trial = []time.Duration{0, 0, time.Minute}[random.IntN(3)]
		_, err = m.run(randomTarget(random), opts)
	}
	return err
}

func randomTarget(random *rand.Rand) planning.Target {
	declared := files{webConf: []string{"old", "new", "broken"}[random.IntN(3)]}
	for _, path := range []string{bootConf, "/etc/drained.conf"} {
		if random.IntN(3) == 0 {
			declared[path] = "x"
		}
	}
	t := onFailure(target(declared), []policy.OnFailure{policy.FailRollback, policy.FailHalt, policy.FailReboot}[random.IntN(3)])
	t.Policy.Checks = []policy.Check{unitCheck}
	if random.IntN(4) == 0 {
		t = withArguments(t, "new=1")
	}
	return t
}

func (m *machine) wantNoDriftUnlessOpen() {
	m.t.Helper()
	if m.status().Update != nil {
		return
	}
	m.with(false, func(e *Engine) {
		if drift, err := e.Planner().Drift(m.t.Context()); err != nil || len(drift.Changes) > 0 {
			m.t.Fatalf("no update is open, but the drift is %+v, %v", drift, err)
		}
	})
}
