package backoff

import (
	"math"
	"testing"
	"time"
)

func TestDelayDoublesUpToTheMaximum(t *testing.T) {
	usual := Exponential{Initial: 4 * time.Second, Max: time.Minute}
	for _, c := range []struct {
		backoff  Exponential
		failures int
		jitter   float64
		want     time.Duration
	}{
		{usual, 1, 0, 4 * time.Second},
		{usual, 3, 0, 16 * time.Second},
		{usual, 3, 1, 12 * time.Second},
		{usual, 1000, 0, time.Minute},
		{Exponential{Initial: time.Hour, Max: time.Minute}, 1, 0, time.Minute},
		{Exponential{Initial: time.Second, Max: math.MaxInt64}, 1000, 0, math.MaxInt64},
	} {
		if got := c.backoff.Delay(c.failures, c.jitter); got != c.want {
			t.Errorf("%+v after %d failures with jitter %v: got %v, want %v", c.backoff, c.failures, c.jitter, got, c.want)
		}
	}
}
