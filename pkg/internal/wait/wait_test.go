package wait

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestSleepEndsAtItsTimeOrWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause, start := errors.New("told to stop"), time.Now()
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Hour, cause)
		defer cancel()
		if err := Sleep(ctx, time.Minute); err != nil || time.Since(start) != time.Minute {
			t.Errorf("a short sleep gave %v after %v", err, time.Since(start))
		}
		if err := Sleep(ctx, 2*time.Hour); !errors.Is(err, cause) || time.Since(start) != time.Hour {
			t.Errorf("a long sleep gave %v after %v", err, time.Since(start))
		}
	})
}
