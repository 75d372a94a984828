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
