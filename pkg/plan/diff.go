package plan

import (
	"errors"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/policy"
)

// Delta is how a host differs from a config, and what would end the difference.
type Delta struct {
	// Changes are sorted by kind, and then by name.
	Changes []policy.Change
	Work    Work
	// Ledger is the host's ledger once Work is done.
	Ledger Ledger
	// Blobs opens each content that Work or Ledger names, on both sides, for as
	// long as the host is unchanged.
	Blobs    config.Blobs
	Warnings []string

	// before and after are the host as it is, and as Work leaves it.
	before, after *view
}

// readErr gives the first failure to read through either view.
func (d *Delta) readErr() error { return d.before.host.err }

// UnreconcilableError is returned for a config that no retry can apply: only
// another config helps. What the host's own state prevents is a plain error.
type UnreconcilableError struct {
	// Field is the config's field, path or account at fault.
	Field  string
	Reason string
}

func (e *UnreconcilableError) Error() string { return "cannot apply " + e.Field + ": " + e.Reason }

// Diff compares what in.To declares with what the host has.
func Diff(in Input) (*Delta, error) {
	v := &view{host: newSnapshot(in.Facts.Tree)}
	return &Delta{before: v, after: v}, errors.ErrUnsupported
}

// Imagine gives the facts of a host that is exactly the config from.
func Imagine(from *config.Resolved) (Facts, error) {
	return Facts{}, errors.ErrUnsupported
}
