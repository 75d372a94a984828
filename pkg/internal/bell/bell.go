// Package bell wakes a loop.
package bell

// Bell has an element when it has been rung. Rings that come while its loop is busy count as one.
type Bell chan struct{}

// New gives a bell that has not been rung.
func New() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}
