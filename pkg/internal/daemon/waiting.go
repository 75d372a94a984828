package daemon

import (
	"fmt"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/member"
	"github.com/mcagent/mcagent/pkg/plan"
)

// noteWait keeps the time at which the update began to wait, or to drain. Asking
// a blocker or a lock again is no new wait, so the time stays until the update moves on.
func (l *loop) noteWait() {
	u := l.status.Update
	draining := u != nil && u.Phase == plan.PhaseDrain
	unfinished := !l.ObserveOnly && (l.Pending || u != nil)
	stage := fmt.Sprint(l.Key, l.Saw.BootID, draining, u != nil && u.Written)
	waits := unfinished && (draining || l.Waiting != "" || stage == l.WaitStage)
	if waits && stage != l.WaitStage {
		l.WaitStage, l.WaitingSince = stage, l.clock().UTC().Truncate(time.Second)
	} else if !unfinished {
		l.WaitStage, l.WaitingSince = "", time.Time{}
	}
	var since time.Time
	if waits {
		since = l.WaitingSince
	}
	l.reporter.editFeedback(func(f *member.Feedback) { f.WaitingSince = since })
}

// noteDrain keeps the time at which the host began to drain. It outlasts a drain that
// times out and the back-off after it, which would otherwise hide a drain that never succeeds.
func (l *loop) noteDrain() {
	u := l.status.Update
	switch {
	case u != nil && u.Phase == plan.PhaseDrain:
		if l.DrainingSince.IsZero() {
			l.DrainingSince = l.clock().UTC().Truncate(time.Second)
		}
	case l.ObserveOnly, u == nil && !l.Pending, u != nil && (u.Written || u.RebootPending):
		l.DrainingSince = time.Time{}
	}
}
