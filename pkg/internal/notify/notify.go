// Package notify wakes a loop that waits for work.
package notify

import (
	"context"
	"time"
)

// Signal holds one element while a notification is pending. Notifications that
// arrive while the loop is busy count as one.
type Signal chan struct{}

// New returns a signal with no notification pending.
func New() Signal { return make(Signal, 1) }

// Notify wakes the loop. It never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait returns at a notification, or at until unless that is zero. It fails only once ctx has ended.
func (s Signal) Wait(ctx context.Context, until time.Time) error {
	var timer <-chan time.Time
	if !until.IsZero() {
		timer = time.After(time.Until(until))
	}
	select {
	case <-ctx.Done():
	case <-s:
	case <-timer:
	}
	return context.Cause(ctx)
}
