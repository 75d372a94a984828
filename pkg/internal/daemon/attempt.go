package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"k8s.io/klog/v2"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/daemon/settings"
	"github.com/mcagent/mcagent/pkg/internal/executor"
	"github.com/mcagent/mcagent/pkg/internal/source"
	"github.com/mcagent/mcagent/pkg/policy"
)

// attempt tries the target once. It reports whether the open update, if there
// is one, has been seen to.
func (l *loop) attempt(ctx context.Context) bool {
	l.heavy = true
	l.publish()
	if l.want.Release != "" {
		return l.release(ctx)
	}
	if err := l.engine.Follow(ctx, l.Source); err != nil {
		l.ended(ctx, executor.Outcome{}, err)
		return true
	}
	t, err := l.target(ctx)
	switch {
	case errors.Is(err, errEdited) || ctx.Err() != nil:
		l.changed.Notify()
		return true
	case err != nil:
		l.failed(err.Error())
		return false
	}
	digest := t.Config.Digest()
	if l.spent(t.Generation, digest, l.settings.Load().Retry) && digest != l.status.Digest {
		l.giveUp()
		return false
	}
	if l.blocked(ctx, t) {
		return false
	}
	if l.repairing() && !l.status.Update.Written {
		l.cancel(ctx)
	}
	l.runTarget(ctx, t)
	return true
}

func (l *loop) runTarget(ctx context.Context, t executor.Target) {
	l.Opened = opened{l.want.wish(), t.Config.Digest()}
	// Without this on disk, a target that reboots could be tried without end.
	if err := l.save(); err != nil {
		l.failed(err.Error())
		return
	}
	l.forced = t.Force
	out, err := l.engine.Run(ctx, t, l.runOptions())
	if l.forced = false; t.Force && out.Result == executor.Done {
		l.Forced = l.want.Force
	}
	l.ended(ctx, out, err)
}

// resume goes on with an update that has written.
func (l *loop) resume(ctx context.Context) {
	l.heavy = true
	out, err := l.engine.Resume(ctx, l.runOptions())
	l.ended(ctx, out, err)
}

func (l *loop) runOptions() executor.Options {
	l.node.opens = time.Time{}
	want := l.want
	return executor.Options{
		Reboot: l.settings.Load().Reboot == settings.RebootAuto,
		StillWanted: func(ctx context.Context) bool {
			limited, cancel := context.WithTimeout(ctx, sourcePatience)
			defer cancel()
			now, err := l.mode.Source.Desired(limited)
			if err != nil {
				l.Waiting = "cannot ask the source: " + err.Error()
				return false
			}
			l.want.IgnoreWindow = now.IgnoreWindow
			if !now.agrees(want) {
				l.changed.Notify()
			}
			return now.agrees(want)
		},
	}
}

// ended takes in how a call of the executor ended.
func (l *loop) ended(ctx context.Context, out executor.Outcome, err error) {
	s, before := l.settings.Load(), l.status
	repair := l.repairing()
	l.readStatus()
	st := l.status
	switch {
	case l.countFailure():
	case stopped(ctx, out):
	case errors.Is(err, executor.ErrLocked), errors.Is(err, executor.ErrHeld), errors.Is(err, executor.ErrUnfinished):
		l.Waiting, l.rest = err.Error(), l.now().Add(s.Recheck)
	case err != nil:
		l.failed(err.Error())
		if u := st.Update; u != nil && u.Halted && st.Drained {
			l.spend(u.Generation, u.Digest, s.Retry)
		}
	case out.Result == executor.Done:
		if !repair && st.Digest == l.Opened.Digest && l.Opened.Wish == l.want.wish() {
			l.succeed(st.Digest)
			l.verified = true
		}
		if before.Record != st.Record {
			l.metrics.attempts.WithLabelValues("done").Inc()
			klog.InfoS("The host has its target", "generation", st.Generation, "changes", st.Changes, "disruption", st.Disruption)
		}
		if !l.reached() && l.want.active() && before.Update != nil {
			l.changed.Notify() // what ended was an earlier update
		}
	default:
		l.Waiting = cmp.Or(out.Reason, l.Waiting, string(out.Result))
		l.rest = l.now().Add(s.Recheck)
		if out.Result == executor.Waiting && l.node.opens.After(l.now()) && !st.Drained {
			l.rest = l.node.opens
		}
		return
	}
	if st.Update == nil && (st.Drained || st.Locked && st.Failure == nil) {
		l.rest = l.now().Add(s.Recheck)
	}
}

// stopped reports whether the daemon's own end cut a call short, which is no failure.
func stopped(ctx context.Context, out executor.Outcome) bool {
	return ctx.Err() != nil && (out.Result == "" || out.Result == executor.Refused)
}

// target loads what the source wants.
func (l *loop) target(ctx context.Context) (t executor.Target, err error) {
	content, err := l.want.Load(ctx)
	if err != nil {
		return t, err
	}
	o := source.Options{HostPolicy: l.settings.Load().Policy, MaxFileSize: l.options.MaxFileSize}
	if t.Policy, err = source.Policy(l.engine.Host(), content.Policies, o); err != nil {
		return t, err
	}
	if content.Resolved == nil {
		if content.Resolved, err = source.Resolve(ctx, l.engine, content.Config, o); err != nil {
			return t, err
		}
	}
	resolved := *content.Resolved
	resolved.Name = cmp.Or(l.want.Name, resolved.Name)
	if l.Opened.Wish != l.want.wish() {
		for _, w := range resolved.Warnings {
			klog.InfoS("The config has a warning", "warning", w.String())
		}
	}
	t.Config, t.Source, t.Generation, t.Force = &resolved, l.Source, l.want.Generation, l.forcing()
	if !t.Force {
		// Drift is dealt with on its own, so that it cannot make a light update wait or reboot.
		t.LeaveDrift = func(policy.Change) bool { return true }
	}
	return t, l.checkOwnFiles(&resolved)
}

// checkOwnFiles refuses a config after which the daemon could not take another.
func (l *loop) checkOwnFiles(c *config.Resolved) error {
	for _, e := range c.Entries {
		switch {
		case l.Source == ConfigDir && e.Type != config.Directory && (strings.HasPrefix(e.Path, ConfigDir+"/") || e.Path == ConfigDir):
			return fmt.Errorf("cannot apply %s: a config may not write to the directory that it is read from", e.Path)
		case e.Path == settings.Path && e.Content != nil:
			if err := checkSettings(c.Blobs, append([]config.Content{*e.Content}, e.Append...)); err != nil {
				return fmt.Errorf("cannot apply %s: %w", e.Path, err)
			}
		}
	}
	return nil
}

func checkSettings(blobs config.Blobs, parts []config.Content) error {
	var text []byte
	for _, part := range parts {
		r, err := blobs.Open(part.Digest)
		if err != nil {
			return err
		}
		data, err := io.ReadAll(r)
		if err := errors.Join(err, r.Close()); err != nil {
			return err
		}
		text = append(text, data...)
	}
	_, err := settings.Parse(text)
	return err
}

// release gives the host up, as the source asks.
func (l *loop) release(ctx context.Context) bool {
	if l.want.Release == ReleaseRestore && l.status.Generation != 0 {
		t, err := l.engine.EmptyTarget()
		if err != nil {
			l.failed(err.Error())
			return false
		}
		if l.runTarget(ctx, t); l.status.Update != nil || l.status.Digest != t.Config.Digest() || l.status.Failure != nil {
			return true
		}
	}
	// Retiring a second time would discard the originals that the first has kept.
	if st := l.status; st.Generation != 0 || st.Update != nil || st.Following != "" {
		retired, err := l.engine.Release(ctx)
		if errors.Is(err, executor.ErrUnfinished) {
			return false
		} else if err != nil {
			l.ended(ctx, executor.Outcome{}, err)
			return true
		}
		klog.InfoS("Released the host", "state", retired)
	}
	l.forgive()
	l.released, l.verified = true, true
	l.readStatus()
	return true
}

// observe plans the target, and says what applying it would do.
func (l *loop) observe(ctx context.Context) {
	if l.status.Following != "" {
		l.warn("follow", l.engine.Follow(ctx, "")) // a local apply then needs no hold
		l.readStatus()
	}
	if l.want.Load == nil {
		l.Waiting, l.Pending, l.verified = l.want.Waiting, false, false
		return
	}
	if l.verified && l.Opened.Wish == l.Key || !l.due(l.now(), l.settings.Load().Retry) {
		return
	}
	l.heavy = true
	t, err := l.target(ctx)
	var p *executor.Proposal
	if err == nil {
		p, err = l.engine.Plan(ctx, t)
	}
	switch {
	case errors.Is(err, errEdited) || ctx.Err() != nil:
		l.changed.Notify()
		return
	case err != nil:
		l.Waiting, l.Pending, l.verified = "", true, false
		l.failed(err.Error())
		return
	}
	l.forgive()
	l.Opened, l.verified, l.Waiting = opened{Wish: l.Key}, true, ""
	if l.Pending = len(p.Plan.Changes) > 0; l.Pending {
		l.Waiting = fmt.Sprintf("observing only; the target would make %d change(s), with disruption %s", len(p.Plan.Changes), p.Plan.Disruption)
	}
}
