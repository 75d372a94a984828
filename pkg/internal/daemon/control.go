package daemon

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/executor"
)

// HostStatus is a host's status, with what its daemon knows.
type HostStatus struct {
	executor.Status
	// Daemon is nil where none has run.
	Daemon *Notes `json:"daemon,omitempty"`
}

// Status reads a host's status. It changes nothing.
func Status(e *executor.Engine) (*HostStatus, error) {
	st, err := e.Status()
	if err != nil {
		return nil, err
	}
	out := &HostStatus{Status: *st}
	if err := e.Store().ReadNote(notesFile, &out.Daemon); err != nil {
		out.Daemon = &Notes{Warnings: []string{err.Error()}}
	}
	if n := out.Daemon; n != nil {
		if n.Running = Running(e.Host()); n.Running || st.Following != "" {
			out.State = n.state(st)
		}
	}
	return out, nil
}

// Lines gives the notes as labels and texts for people.
func (n *Notes) Lines() [][2]string {
	head := "not running; its source was " + n.Source
	if n.Running {
		head = "follows " + n.Source
		if n.ObserveOnly {
			head = "observes " + n.Source
		}
	}
	lines := [][2]string{{"Daemon", head}}
	add := func(label, text string) {
		if text != "" {
			lines = append(lines, [2]string{label, text})
		}
	}
	add("Waiting", n.Waiting)
	add("Blocked", n.Blocked)
	add("Last error", n.LastError)
	switch {
	case n.GaveUp:
		add("Attempts", fmt.Sprintf("%d; no more until `mcagent retry` or a new config", n.Attempts))
	case !n.NextAttempt.IsZero():
		add("Attempts", fmt.Sprintf("%d; the next is at %s", n.Attempts, stamp(n.NextAttempt)))
	case n.Attempts > 0:
		add("Attempts", fmt.Sprint(n.Attempts))
	}
	for _, d := range n.Drift {
		text := fmt.Sprintf("%s %s: %s (%s)", d.Kind, d.Name, strings.Join(d.Details, ", "), d.Mode)
		add("Drift", strings.TrimSuffix(text+"; "+d.Waiting, "; "))
	}
	if more := n.Drifted - len(n.Drift); more > 0 {
		add("Drift", fmt.Sprintf("%d more; `mcagent verify` lists all", more))
	}
	for _, w := range n.Warnings {
		add("Warning", w)
	}
	return lines
}

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

// request is what `mcagent retry` leaves for the daemon.
type request struct {
	Token        string `json:"token"`
	IgnoreWindow bool   `json:"ignoreWindow,omitempty"`
}

// ackPatience is how long Retry waits for a daemon that may be busy.
const ackPatience = 3 * time.Second

// Retry ends a hold and asks the host's daemon to try its target now. It reports
// whether a daemon has taken that up. If none has, the next to look will.
func Retry(ctx context.Context, e *executor.Engine, ignoreWindow bool) (taken bool, err error) {
	st, err := Status(e)
	if err != nil {
		return false, err
	}
	if st.Daemon == nil && st.Following == "" {
		return false, errors.New("cannot retry: no daemon manages this host; `mcagent resume` goes on with a local update")
	}
	// The request comes first, so that the daemon does not take the target up without it.
	r := request{Token: rand.Text(), IgnoreWindow: ignoreWindow}
	if err := e.Store().WriteNote(requestFile, r); err != nil {
		return false, fmt.Errorf("cannot retry: %w", err)
	}
	if err := e.Unhold(ctx); err != nil {
		return false, err
	}
	for start := time.Now(); Running(e.Host()) && ctx.Err() == nil && time.Since(start) < ackPatience; time.Sleep(20 * time.Millisecond) {
		var m memory
		if e.Store().ReadNote(notesFile, &m) == nil && m.Request == r.Token {
			return true, nil
		}
	}
	return false, nil
}
