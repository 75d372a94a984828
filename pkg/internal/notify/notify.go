// Package notify wakes a loop that waits for work.
package notify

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
