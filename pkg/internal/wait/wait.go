// Package wait lets time pass, unless its caller is told to stop.
package wait

import (
	"context"
	"time"
)

// Sleep fails only when ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
