package executor

import (
	"context"
	"errors"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
)

// Options say how far a call may go.
type Options struct {
	// Reboot is the consent to reboot. Once given, it stays with the update.
	Reboot bool
	// Trial makes a new update revert unless Confirm comes within this time.
	Trial time.Duration
	// StillWanted, if set, is asked before each disruptive step. On false the
	// call ends as Superseded, and the caller comes back with its newer target.
	StillWanted func(ctx context.Context) bool
}

// Result is how a call ended.
type Result string

// The results. The last three come with an error, as does an interruption, which has no result.
const (
	Done Result = "done"
	// Waiting asks the caller to come back later.
	Waiting Result = "waiting"
	// RebootPending lacks the consent to reboot. Any later boot completes the update.
	RebootPending Result = "reboot pending"
	Rebooting     Result = "rebooting"
	OnTrial       Result = "on trial"
	Superseded    Result = "superseded"
	// Refused left the host as it was.
	Refused    Result = "refused"
	RolledBack Result = "rolled back"
	// Halted stays open: the policy asked for it, or the rollback failed too.
	Halted Result = "halted"
)

// Outcome tells how a call ended.
type Outcome struct {
	Result Result `json:"result"`
	// Generation is the one that was worked on.
	Generation uint64 `json:"generation"`
	// Reason says what is waited for.
	Reason string `json:"reason,omitempty"`
	// Cause is set if the update failed, and what goes on or waits is its
	// rollback or the reboot that stands in for an action.
	Cause     string `json:"cause,omitempty"`
	Reverting bool   `json:"reverting,omitempty"`
}

// The errors that a caller acts on.
var (
	// ErrLocked comes when another process has held the lock for some time.
	ErrLocked = store.ErrLocked
	// ErrStale comes from Apply and OpenPlan. A new plan may succeed.
	ErrStale = errors.New("the host has changed since the plan was made")
	// ErrGeneration comes for a lower generation, or an equal one with other contents.
	ErrGeneration = errors.New("generations only go forward")
	// ErrFollowing comes for a local target without Hold where a daemon follows a source.
	ErrFollowing = errors.New("a daemon manages this host; pass --hold to pause it until `mcagent retry`")
	// ErrHeld comes for a daemon's target while it is paused.
	ErrHeld = errors.New("a local change holds this host; `mcagent retry` resumes")
	// ErrUnfinished comes while an update is open that no newer one can take over.
	ErrUnfinished = errors.New("an earlier update must end first")
	// ErrSuperseded is for a Node to end a drain that is no longer wanted.
	ErrSuperseded = errors.New("a newer target has come")
)

// EventKind is the sort of thing that happened.
type EventKind string

// The kinds of event.
const (
	// Began opens a phase that has work to do.
	Began EventKind = "began"
	// Acting comes before an action, and Skipped in its place.
	Acting  EventKind = "acting"
	Skipped EventKind = "skipped"
	Note    EventKind = "note"
	Warning EventKind = "warning"
)

// Event is one step of an update. It holds no file contents.
type Event struct {
	Kind       EventKind
	Generation uint64
	Phase      plan.Phase
	Reverting  bool
	// Action is set for Acting and Skipped.
	Action *plan.Action
	// Text is a short line for people. It is empty for Began.
	Text string
}

func (e *Engine) emit(event Event) {
	if e.Events != nil {
		e.Events(event)
	}
}
