package executor

import (
	"errors"
	"fmt"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
)

// maxBoots bounds the boots in each direction of an update that never gets through its checks.
const maxBoots = 3

// moment is now, by a clock that jumps and by one that ends with the boot.
type moment struct {
	bootID string
	uptime time.Duration
	wall   time.Time
}

func (e *Engine) moment() (m moment, err error) {
	m.wall = e.now().UTC()
	if e.live() {
		m.uptime = e.System.Uptime()
		m.bootID, err = e.System.BootID()
	}
	return m, err
}

func (m moment) after(d time.Duration) *store.Deadline {
	return &store.Deadline{BootID: m.bootID, Uptime: m.uptime + d, Wall: m.wall.Add(d), Span: d}
}

func (m moment) until(d *store.Deadline) time.Duration {
	if d.BootID != "" && d.BootID == m.bootID {
		return d.Uptime - m.uptime
	}
	return min(d.Wall.Sub(m.wall), d.Span)
}

func (r *runner) clock() moment {
	m := moment{bootID: r.bootID, wall: r.now().UTC()}
	if r.live() {
		m.uptime = r.System.Uptime()
	}
	return m
}

func (r *runner) overdue() bool {
	return r.txn.Deadline != nil && r.clock().until(r.txn.Deadline) <= 0
}

// noticeBoot brings the journal up to date with a boot that it has not seen.
func noticeBoot(t *store.Transaction, now moment) {
	t.BootID, t.Waiting, t.RebootOwed, t.Verified = now.bootID, "", false, false
	if t.OnTrial && t.Deadline != nil {
		t.Deadline = now.after(now.until(t.Deadline))
	} else {
		t.Deadline = nil
	}
	if !t.Written {
		return
	}
	if !t.OnTrial {
		t.Boots++
	}
	if !t.Ready && t.Phase != plan.PhaseVerify && t.Phase != plan.PhaseFinish {
		// Services may have started on either side's files, so each action is owed again.
		t.Activated, t.Done = true, 0
		return
	}
	t.Phase, t.Booted, t.ActivatedAt = plan.PhaseVerify, true, now.wall
	if t.Reverting {
		t.Halted = false
	} else {
		t.Activated = true
	}
}

// giveUp turns a transaction back if it is out of time, or out of boots.
func (r *runner) giveUp() error {
	switch t := r.txn; {
	case t.Reverting || t.Halted || !t.Written:
		return nil
	case r.overdue() && t.Trial > 0:
		return r.revert(fmt.Errorf("its trial of %s was not confirmed", t.Trial))
	case r.overdue():
		return r.revert(fmt.Errorf("its agent did not finish it within %s", t.Patience))
	case t.Boots > maxBoots:
		return r.revert(errors.New("the host kept rebooting before it could be checked"))
	}
	return nil
}
