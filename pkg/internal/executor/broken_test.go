package executor

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/executor/planning"
	"github.com/mcagent/mcagent/pkg/internal/host/system"
	"github.com/mcagent/mcagent/pkg/internal/reach"
	"github.com/mcagent/mcagent/pkg/policy"
	"github.com/mcagent/mcagent/test/rig"
)

const db = "db.service"

func (m *machine) setDB(active string) {
	m.sys.SetUnit(db, system.UnitStatus{Load: "loaded", Active: active, Enabled: true, Run: 1})
}

// bootWithoutDB boots the machine, on which a service that no config is about fails.
func (m *machine) bootWithoutDB() {
	m.reboot()
	m.setDB("failed")
}

func withReboot(t planning.Target) planning.Target {
	t.Reboot = true
	return t
}

func withMotd(text string) planning.Target { return target(files{webConf: "old", "/etc/motd": text}) }

// waysToBreak each leave a drained host on which mcagent has taken a service down.
var waysToBreak = map[string]func(m *machine){
	"a reboot alone": func(m *machine) {
		_ = m.expect(Rebooting, withReboot(target(files{webConf: "old"})), consent)
		m.bootWithoutDB()
		_ = m.expect(Halted, target(files{webConf: "old"}), consent)
	},
	"a config's reboot, and that of its rollback": func(m *machine) {
		_ = m.expect(Rebooting, target(files{webConf: "old", bootConf: "new"}), consent)
		m.bootWithoutDB()
		_, _ = m.resume(consent)
		m.bootWithoutDB()
		_, err := m.resume(consent)
		wantError(m.t, err, "was rolled back", "still down on the old config: "+db)
	},
	"an update that its policy halts": func(m *machine) {
		next := onFailure(target(files{webConf: "old", bootConf: "new"}), policy.FailHalt)
		_ = m.expect(Rebooting, next, consent)
		m.bootWithoutDB()
		_ = m.expect(Halted, next, consent)
		// The rollback comes from an operator.
		m.with(true, func(e *Engine) { _, _ = e.Abort(m.t.Context(), false, consent) })
		m.bootWithoutDB()
		_, _ = m.resume(consent)
	},
	"a rollback that cannot start it": func(m *machine) {
		next := target(files{webConf: "old", "/etc/db.conf": "new", "/etc/drained.conf": "new"})
		rule := policy.Rule{Name: db, Source: "test", Paths: []string{"/etc/db.conf"}, Steps: []policy.Step{{Type: policy.Restart, Units: []string{db}}}}
		next.Policy.Rules = slices.Insert(next.Policy.Rules, 0, rule)
		_ = m.expect(Incomplete, next, consent)
	},
}

// brokenBy gives a host whose service starts only once /etc/motd says "mended".
func brokenBy(t *testing.T, way func(*machine)) *machine {
	t.Helper()
	m := serving(t)
	m.addNode()
	m.setDB("active")
	m.step = func(what string) error {
		if (what == "start "+db || what == "restart "+db) && m.read("/etc/motd") != "mended" {
			return errors.New("it crashed")
		}
		return nil
	}
	way(m)
	return m
}

func (m *machine) wantStillBroken(what string) {
	m.t.Helper()
	equal(m.t, "what is broken", m.wantStatus(StateDegraded, 1).Broken, []string{what})
	rig.Equal(m.t, "drained and locked", m.node.drained && m.node.locked, true)
}

func TestNothingForgetsAServiceThatHasNotComeBack(t *testing.T) {
	for name, way := range waysToBreak {
		t.Run(name, func(t *testing.T) {
			m := brokenBy(t, way)
			m.wantStillBroken(db)
			for _, next := range []planning.Target{withMotd("one"), withMotd("one"), withMotd("two"), target(files{webConf: "old"})} {
				wantError(t, m.expect(Halted, next, consent), db, "ignoreUnits")
				m.wantStillBroken(db)
			}
			// A config with a fault of its own is rolled back, and what it ignored counts again.
			bad := target(files{webConf: "broken"})
			bad.Policy.IgnoreUnits = []string{db}
			_ = m.expect(RolledBack, bad, consent)
			m.wantStillBroken(db)
			_ = m.expect(RolledBack, withMotd("on trial"), Options{Trial: time.Minute})
			m.wantStillBroken(db)

			same := target(files{webConf: "old"})
			_ = m.expect(Rebooting, withReboot(same), consent)
			m.bootWithoutDB()
			_ = m.expect(Halted, same, consent)
			m.wantStillBroken(db)
		})
	}
}

func TestEachWayOutOfAServiceThatHasNotComeBack(t *testing.T) {
	for name, way := range waysToBreak {
		for exit, prepare := range map[string]func(*machine, *planning.Target){
			"it is started":     func(m *machine, _ *planning.Target) { m.setDB("active") },
			"a config mends it": func(_ *machine, next *planning.Target) { *next = withMotd("mended") },
			"it is ignored":     func(_ *machine, next *planning.Target) { next.Policy.IgnoreUnits = []string{"db.*"} },
			"it is removed": func(m *machine, _ *planning.Target) {
				m.sys.SetUnit(db, system.UnitStatus{Load: "not-found", Active: "failed"})
			},
			"it is disabled": func(m *machine, _ *planning.Target) {
				m.sys.SetUnit(db, system.UnitStatus{Load: "loaded", Active: "failed"})
			},
		} {
			t.Run(name+"/"+exit, func(t *testing.T) {
				m, next := brokenBy(t, way), withMotd("one")
				_ = m.expect(Halted, next, consent)
				prepare(m, &next)
				m.apply(next)
				s := m.status()
				rig.Equal(t, "the state", s.State, StateDone)
				rig.Equal(t, "broken, drained or locked", len(s.Broken) > 0 || m.node.drained || m.node.locked, false)
			})
		}
	}
}

func TestNothingForgetsANodeCheckThatARebootHasBroken(t *testing.T) {
	m := serving(t)
	m.addNode()
	runsPods := true
	m.health = func(_ context.Context, _ time.Time, passedBefore []string) error {
		if !runsPods && slices.Contains(passedBefore, "pod") {
			return ErrCannotRunPods
		}
		return nil
	}
	run := func(want Result, next planning.Target) {
		t.Helper()
		m.with(true, func(e *Engine) {
			e.HealthTimeout = time.Second
			e.Baseline = func(_ context.Context, _ reach.Update, earlier []string) []string {
				if runsPods {
					return []string{"pod"}
				}
				return earlier
			}
			out, _ := e.Run(t.Context(), next, consent)
			rig.Equal(t, "the result", out.Result, want)
		})
	}
	same := target(files{webConf: "old"})
	run(Rebooting, withReboot(same))
	m.reboot()
	runsPods = false
	run(Halted, same)
	for _, next := range []planning.Target{withMotd("one"), withMotd("one"), same} {
		run(RolledBack, next)
		m.wantStillBroken("the node's health")
	}
	runsPods = true
	run(Done, withMotd("one"))
	rig.Equal(t, "drained", m.node.drained, false)
}
