// Package backoff computes the wait between tries of something that keeps
// failing. It has no state and no clock, so a caller can store its count of
// failures and go on after a restart.
package backoff

import "time"

// Exponential doubles the wait after each failure, from Initial up to Max.
type Exponential struct {
	Initial, Max time.Duration
}

// Delay returns the wait after this many failures in a row. jitter, from 0 to 1,
// takes off up to a quarter, so that hosts that failed together do not retry together.
func (e Exponential) Delay(failures int, jitter float64) time.Duration {
	d := min(e.Initial, e.Max)
	for ; failures > 1 && d < e.Max; failures-- {
		d += min(d, e.Max-d)
	}
	return d - time.Duration(jitter*float64(d)/4)
}
