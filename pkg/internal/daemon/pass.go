package daemon

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"reflect"
	"time"

	"k8s.io/klog/v2"

	"github.com/mcagent/mcagent/pkg/internal/executor"
)

// pass looks at the source and the host, does what is due, and says when to look again.
func (l *loop) pass(ctx context.Context) (wake time.Time) {
	s := l.settings.Load()
	l.ObserveOnly = s.ObserveOnly || l.options.ObserveOnly
	l.node.settings = s
	l.engine.Node = l.node.orNil()
	if l.rest.After(l.now().Add(s.Recheck)) && l.rest != l.node.opens {
		l.rest = time.Time{} // the clock was set back
	}

	before := l.status
	if !l.readStatus() {
		l.publish()
		return l.now().Add(s.Recheck)
	}
	if !sameStatus(before, l.status) {
		l.rest = time.Time{} // the guard or a command has been at work
	}
	l.countFailure()
	// A host that is in mid-update must not wait for a source that does not answer.
	limited, cancel := context.WithTimeout(ctx, sourcePatience)
	want, unknown := l.mode.Source.Desired(limited)
	cancel()
	// Settings that were reloaded before an edit must hold for it.
	if ctx.Err() != nil || len(l.options.Reload) > 0 {
		return wake
	}
	if l.want = want; unknown != nil {
		l.want = Desired{Waiting: "cannot ask the source: " + unknown.Error()}
	} else {
		l.take(ctx)
	}
	if delete(l.warnings, "source"); l.want.Notice != "" {
		l.warnings["source"] = l.want.Notice
	}
	l.takeRequest()
	l.checkDrift(ctx)

	if l.ObserveOnly {
		l.observe(ctx)
	} else {
		l.repair(ctx)
		l.act(ctx, unknown == nil)
		l.warn("reboot-required", l.markReboot())
	}
	l.checkDrift(ctx)
	l.publish()

	now := l.now()
	wake = l.drift.next
	for _, t := range []time.Time{l.NextAttempt, l.rest, l.drift.repairAt} {
		if t.After(now) && t.Before(wake) {
			wake = t
		}
	}
	if recheck := now.Add(s.Recheck); unknown != nil && recheck.Before(wake) {
		wake = recheck
	}
	return wake
}

const sourcePatience = time.Minute

func (l *loop) readStatus() bool {
	st, err := l.engine.Status()
	if l.warn("status", err); err != nil {
		if l.status == nil {
			l.status = &executor.Status{State: executor.StateDegraded}
		}
		return false
	}
	if l.status == nil || !reflect.DeepEqual(written(l.status), written(st)) {
		l.drift.stale()
	}
	l.status = st
	return true
}

// written is what differs whenever mcagent has changed the host's files.
func written(st *executor.Status) [2]executor.Record {
	if u := st.Update; u != nil && u.Written {
		r := u.Record
		r.Note = fmt.Sprint(u.Phase, u.Reverting)
		return [2]executor.Record{st.Record, r}
	}
	return [2]executor.Record{st.Record}
}

func sameStatus(a, b *executor.Status) bool {
	steady := func(st executor.Status) executor.Status {
		if st.Update != nil {
			u := *st.Update
			u.RevertsAt, st.Update = time.Time{}, &u
		}
		return st
	}
	return a != nil && reflect.DeepEqual(steady(*a), steady(*b))
}

// wish names what a source wants.
func (d Desired) wish() string {
	return fmt.Sprintf("%q %d %s", d.Version, d.Generation, d.Release)
}

// agrees reports whether work that was begun for other may go on.
func (d Desired) agrees(other Desired) bool {
	return d.wish() == other.wish() && d.active() == other.active()
}

// active reports whether there is something to be done now.
func (d Desired) active() bool { return d.Release != "" || d.Load != nil && d.Waiting == "" }

// take notes what is new in the source's answer.
func (l *loop) take(ctx context.Context) {
	want := l.want
	if want.Load == nil && want.Version == "" && want.Release == "" {
		return // it may only have lost touch, which must not end a back-off
	}
	if key := l.key(); key != l.Key {
		l.retarget(key, Ref{Name: want.Name, Generation: want.Generation})
		if l.rest, l.released = (time.Time{}), false; want.Load == nil && want.Release == "" {
			l.forgive()
		}
	}
	retry := want.Retry != "" && want.Retry != l.Retry
	if retry && !l.ObserveOnly {
		if l.warn("hold", l.engine.Unhold(ctx)); !l.readStatus() || l.status.Held {
			l.rest = l.now().Add(l.settings.Load().Recheck)
			return
		}
	}
	if retry || want.Force != "" && want.Force != l.Force {
		l.startOver()
	}
	l.Retry, l.Force = want.Retry, want.Force
}

// key differs whenever the source or the host's own policy and roles do.
func (l *loop) key() string {
	s, h, sum := l.settings.Load(), l.engine.Host(), sha256.New()
	fmt.Fprintf(sum, "%s %q %q %t\n", l.want.wish(), s.Policy, s.Roles, l.ObserveOnly)
	for _, top := range policyPaths(s) {
		walk(h, top, func(p, _ string, _ fs.DirEntry) {
			if full, err := h.Path(p); err == nil {
				_ = hashFile(sum, p, full, false) // the attempt reports what it cannot read
			}
		})
	}
	return hex.EncodeToString(sum.Sum(nil))
}

func (l *loop) takeRequest() {
	var r request
	if l.warn("retry", l.engine.Store().ReadNote(requestFile, &r)); r.Token != "" && r.Token != l.Request {
		l.Request = r.Token
		l.startOver()
		l.WindowLifted = r.IgnoreWindow
		l.publish()
	}
}

func (l *loop) startOver() {
	klog.InfoS("Trying again, as an operator asked")
	l.retry()
	l.rest, l.verified = time.Time{}, false
	l.drift.stale()
}

// countFailure counts a failure that the state has and the daemon has not
// seen. The guard may have ended the update, or an earlier daemon.
func (l *loop) countFailure() bool {
	f := l.status.Failure
	if f == nil || f.Time.Equal(l.SeenFailure) {
		return false
	}
	if l.SeenFailure = f.Time; f.Source != l.Source && f.Digest != l.Opened.Digest {
		return false
	}
	l.failed(f.Error)
	if f.RolledBack && f.Disrupted {
		l.spend(f.Generation, f.Digest, l.settings.Load().Retry)
	}
	return true
}

func (l *loop) failed(cause string) {
	l.fail(cause, l.now(), l.settings.Load().Retry, l.chance())
	l.metrics.attempts.WithLabelValues("failed").Inc()
	klog.ErrorS(nil, "The attempt failed", "err", cause, "attempts", l.Attempts)
}

// reached reports whether the host has what the source wants.
func (l *loop) reached() bool {
	st := l.status
	if l.want.Release != "" {
		return l.released
	}
	return l.Reached != "" && st.Digest == l.Reached && st.Source == l.Source && !l.forcing() && (st.Update == nil || l.repairing())
}

func (l *loop) forcing() bool { return l.want.Force != "" && l.want.Force != l.Forced }

// ours reports whether the open update is one that a daemon began.
func (l *loop) ours() bool {
	u := l.status.Update
	return u != nil && (u.Source == l.Source || l.repairing() || l.want.Release != "" && u.Digest == l.Opened.Digest)
}

// act moves the host towards the target. known is false if the source did not answer.
func (l *loop) act(ctx context.Context, known bool) {
	now, want := l.now(), l.want
	if now.Before(l.rest) || ctx.Err() != nil {
		return
	}
	l.rest, l.Waiting = time.Time{}, want.Waiting
	held := l.status.Held && want.Release == ""
	if held {
		l.Waiting = executor.ErrHeld.Error()
	}
	due := l.due(now, l.settings.Load().Retry)
	u := l.status.Update
	// Resume begins nothing, so a rollback that the guard ends meanwhile is not tried anew.
	begun := l.ours() && u.Written && l.Opened == opened{want.wish(), u.Digest}
	if want.active() && !held && due && !begun && (!l.reached() || !l.verified) && l.attempt(ctx) {
		return
	}

	switch u = l.status.Update; {
	case u == nil:
		if l.status.Drained || l.status.Locked && l.status.Failure == nil || len(l.status.Owed) > 0 && l.engine.System != nil {
			l.payDebts(ctx)
		}
	case !l.ours():
	case u.Written && (due || !u.Halted):
		l.resume(ctx)
	case !u.Written && known && !l.repairing():
		l.cancel(ctx)
	}
}

// cancel drops an update that has written nothing.
func (l *loop) cancel(ctx context.Context) bool {
	err := l.engine.Cancel(ctx)
	if l.warn("cancel", err); err != nil {
		l.rest = l.now().Add(l.settings.Load().Recheck)
	}
	if l.readStatus() && l.status.Drained {
		l.rest = l.now().Add(l.settings.Load().Recheck)
	}
	return l.status.Update == nil
}

// payDebts lifts a drain or frees a slot that an ended update has left.
func (l *loop) payDebts(ctx context.Context) {
	out, err := l.engine.Resume(ctx, executor.Options{})
	l.readStatus()
	if err != nil {
		out.Reason = err.Error()
	}
	if err != nil || out.Result != executor.Done {
		l.Waiting, l.rest = out.Reason, l.now().Add(l.settings.Load().Recheck)
	}
}
