package executor

import (
	"context"
	"errors"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

func TestAnInhibitorHoldsTheRebootInBothDirections(t *testing.T) {
	m := serving(t)
	m.sys.SetInhibited(true)
	rebootsOnlyAfterwards := func() {
		t.Helper()
		m.guard()
		rig.Contains(t, m.wantStatus(StateWorking, 1).Update.Waiting, "inhibitor")
		rig.Equal(t, "it reboots while inhibited", m.sys.Stopping(), false)
		m.sys.SetInhibited(false)
		m.guard()
		rig.Equal(t, "it reboots afterwards", m.sys.Stopping(), true)
		m.sys.SetInhibited(true)
		m.reboot()
	}
	_ = m.expect(RebootInhibited, target(files{webConf: "old", bootConf: "new"}), consent)
	rebootsOnlyAfterwards()
	m.with(false, func(e *Engine) {
		_, err := e.Abort(t.Context(), false, consent)
		rig.Must(t, err)
	})
	rebootsOnlyAfterwards()
	rig.Equal(t, "what has booted", m.booted, "")
}

func TestAnInhibitorKeepsTheNodeInService(t *testing.T) {
	m := serving(t)
	node := m.addNode()
	m.sys.SetInhibited(true)
	_ = m.expect(Waiting, target(files{webConf: "old", bootConf: "new"}), consent)
	rig.Equal(t, "drained", node.drained, false)
	m.wantFile(bootConf, "")
}

// stagedBoot is a host on which an updater stages an OS after some checks.
type stagedBoot struct {
	Boot
	checksLeft int
}

func (b *stagedBoot) CheckNextBoot(context.Context) error {
	if b.checksLeft--; b.checksLeft < 0 {
		return errors.New("an updater has staged an OS")
	}
	return nil
}

func TestNoRebootSwitchesToAnOSThatSomeoneElseStaged(t *testing.T) {
	for checks, want := range []Result{Refused, RolledBack} {
		t.Run(string(want), func(t *testing.T) {
			m := serving(t)
			m.with(true, func(e *Engine) {
				e.Boot = &stagedBoot{e.Boot, checks}
				out, err := e.Run(t.Context(), target(files{webConf: "old", bootConf: "new"}), consent)
				wantError(t, err, "has staged")
				rig.Equal(t, "the result", out.Result, want)
				_, err = e.Run(t.Context(), target(files{webConf: "new"}), consent)
				rig.Must(t, err)
			})
			rig.Equal(t, "it reboots", m.sys.Stopping(), false)
			m.wantFile(bootConf, "")
		})
	}
}

func TestACommandThatCannotDrainStillWaitsForTheWindow(t *testing.T) {
	m := serving(t)
	for _, c := range []struct {
		refusal error
		want    Result
		file    string
	}{{errors.New("the window"), Waiting, ""}, {nil, Rebooting, "new"}} {
		m.with(true, func(e *Engine) {
			e.Permit = func(context.Context) error { return c.refusal }
			out, _ := e.Run(t.Context(), target(files{webConf: "old", bootConf: "new"}), consent)
			rig.Equal(t, "the result", out.Result, c.want)
		})
		m.wantFile(bootConf, c.file)
	}
}
