package daemon

import (
	"time"

	"github.com/mcagent/mcagent/pkg/internal/daemon/settings"
	"github.com/mcagent/mcagent/pkg/internal/executor"
	"github.com/mcagent/mcagent/pkg/policy"
)

// The daemon's files in the state directory.
const (
	notesFile   = "daemon.json"
	requestFile = "retry.json"
)

// Notes is what the daemon shows in the status.
type Notes struct {
	// Running says that a daemon runs now. If not, the rest is what the last one left.
	Running     bool   `json:"running"`
	Source      string `json:"source"`
	ObserveOnly bool   `json:"observeOnly,omitempty"`
	Target      Ref    `json:"target,omitzero"`
	// Pending says that the host does not have the target.
	Pending bool   `json:"pending,omitempty"`
	Waiting string `json:"waiting,omitempty"`
	// Attempts counts the tries of the target that failed. LastError stays until one succeeds.
	Attempts    int       `json:"attempts,omitempty"`
	LastError   string    `json:"lastError,omitempty"`
	NextAttempt time.Time `json:"nextAttempt,omitzero"`
	GaveUp      bool      `json:"gaveUp,omitempty"`
	// Drifted counts the changes made by hand, of which Drift lists the first few.
	Drifted int       `json:"drifted,omitempty"`
	Drift   []Drifted `json:"drift,omitempty"`
	// Blocked says which of them keeps updates from running.
	Blocked  string   `json:"blocked,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// Drifted is one change made by hand, and what is done about it.
type Drifted struct {
	Kind    policy.Kind      `json:"kind"`
	Name    string           `json:"name"`
	Details []string         `json:"details,omitempty"`
	Mode    policy.DriftMode `json:"mode"`
	// Waiting says why it is not repaired yet.
	Waiting string `json:"waiting,omitempty"`
}

// memory is all that outlives a daemon. Its methods decide, and do no I/O.
type memory struct {
	Notes
	// Key stands for the target, and for what the host adds to it.
	Key string `json:"key,omitempty"`
	// Reached is the digest of the config with which Key was last applied, and
	// Opened what the daemon last handed to the executor.
	Reached string `json:"reached,omitempty"`
	Opened  opened `json:"opened,omitzero"`
	// Retried says that the next attempt is already counted.
	Retried bool `json:"retried,omitempty"`
	// SeenFailure is the time of the last failure in the state that was counted.
	SeenFailure time.Time        `json:"seenFailure,omitzero"`
	Budget      budget           `json:"budget,omitzero"`
	Fights      map[string]fight `json:"fights,omitempty"`

	// These hold the last request of each kind that was taken up. Forced is the
	// last one to force that was carried out.
	Request string `json:"request,omitempty"`
	Retry   string `json:"retry,omitempty"`
	Force   string `json:"force,omitempty"`
	Forced  string `json:"forced,omitempty"`
	// WindowLifted lasts until the target is reached or replaced.
	WindowLifted bool `json:"windowLifted,omitempty"`
}

type opened struct {
	Wish   string `json:"wish"`
	Digest string `json:"digest"`
}

// budget counts the times that one generation was rolled back after a drain or a reboot.
type budget struct {
	Generation uint64 `json:"generation"`
	Digest     string `json:"digest"`
	Tries      int    `json:"tries"`
}

// delay is the pause after the nth failure in a row. chance, from 0 to 1, takes
// off up to a quarter, so that hosts that failed together do not retry together.
func delay(r settings.Retry, n int, chance float64) time.Duration {
	d := min(r.Initial, r.Max)
	for ; n > 1 && d < r.Max; n-- {
		d += min(d, r.Max-d)
	}
	return d - time.Duration(chance*float64(d)/4)
}

// retarget takes up a new target, which is due at once. The budget stays: it
// belongs to a config's meaning, which an edit may have left as it was.
func (m *memory) retarget(key string, target Ref) {
	m.Key, m.Target, m.Reached = key, target, ""
	m.Attempts, m.Retried, m.NextAttempt, m.GaveUp = 0, false, time.Time{}, false
	m.WindowLifted = false
}

// retry makes the target due at once, with a new budget.
func (m *memory) retry() {
	m.Retried = m.Attempts > 0
	m.Attempts = min(m.Attempts, 1)
	m.NextAttempt, m.GaveUp, m.Budget, m.Fights = time.Time{}, false, budget{}, nil
}

// fail counts an attempt that failed.
func (m *memory) fail(cause string, now time.Time, r settings.Retry, chance float64) {
	if !m.Retried {
		m.Attempts++
	}
	m.Retried, m.LastError, m.Reached = false, cause, ""
	m.NextAttempt = now.Add(delay(r, m.Attempts, chance))
}

// spend counts a failure that has cost the host a drain or a reboot.
func (m *memory) spend(generation uint64, digest string, r settings.Retry) {
	if m.Budget.Generation != generation || m.Budget.Digest != digest {
		m.Budget = budget{Generation: generation, Digest: digest}
	}
	m.Budget.Tries++
	if m.spent(generation, digest, r) {
		m.giveUp()
	}
}

// spent reports whether a target has no tries left. Generation 0 is any.
func (m *memory) spent(generation uint64, digest string, r settings.Retry) bool {
	b := m.Budget
	return b.Digest == digest && (generation == 0 || generation == b.Generation) && b.Tries >= r.DisruptiveTries
}

func (m *memory) giveUp() {
	m.GaveUp, m.NextAttempt, m.Attempts = true, time.Time{}, max(m.Attempts, 1)
}

// succeed records that the host has the target.
func (m *memory) succeed(digest string) {
	m.forgive()
	m.Reached, m.Budget, m.WindowLifted = digest, budget{}, false
}

func (m *memory) forgive() {
	m.Attempts, m.Retried, m.LastError, m.NextAttempt, m.GaveUp = 0, false, "", time.Time{}, false
}

// due reports whether the back-off is over. A clock that was set back must not
// make it longer than its cap.
func (m *memory) due(now time.Time, r settings.Retry) bool {
	if latest := now.Add(r.Max); m.NextAttempt.After(latest) {
		m.NextAttempt = latest
	}
	return !m.GaveUp && !now.Before(m.NextAttempt)
}

// state is the executor's state, corrected by what only the daemon knows.
func (n *Notes) state(st *executor.Status) executor.State {
	switch {
	case st.Held, st.Update != nil:
		return st.State
	case n.Blocked != "":
		return executor.StateDegraded
	case n.Attempts > 0 && st.State != executor.StateUnreconcilable:
		return executor.StateDegraded
	case n.Pending && st.State == executor.StateDone:
		return executor.StateWorking
	}
	return st.State
}
