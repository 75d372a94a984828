package notify

import (
	"context"
	"errors"
	"testing"
	"time"
)

func TestWaitEndsAtANotificationADeadlineOrTheContext(t *testing.T) {
	s := New()
	s.Notify()
	s.Notify()
	if err := s.Wait(t.Context(), time.Time{}); err != nil || len(s) != 0 {
		t.Errorf("after two notifications: error %v, and %d still pending", err, len(s))
	}
	if err := s.Wait(t.Context(), time.Unix(1, 0)); err != nil {
		t.Errorf("past the deadline: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	s.Notify()
	if err := s.Wait(ctx, time.Time{}); !errors.Is(err, context.Canceled) {
		t.Errorf("with the context ended: %v", err)
	}
}
