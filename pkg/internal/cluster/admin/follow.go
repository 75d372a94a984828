package admin

import (
	"context"
	"reflect"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
	"github.com/mcagent/mcagent/pkg/internal/notify"
	"github.com/mcagent/mcagent/pkg/internal/wait"
)

// followPace is the least time between two statuses, so that a burst of changes is shown as one.
const followPace = 100 * time.Millisecond

// Follow calls show with each new status, until the rollouts are done.
func Follow(ctx context.Context, c *cluster.Client, show func(*Status) error) error {
	// A watch only logs that it is forbidden, or that the server is away.
	if _, err := c.Read(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	wake := notify.New()
	watch := c.Watch(ctx, wake.Notify)
	if watch.Wait(ctx) != nil {
		return context.Cause(ctx)
	}
	var last *Status
	for {
		if s := StatusOf(watch.Objects(), time.Now()); !reflect.DeepEqual(s, last) {
			if err := show(s); err != nil || s.State == cluster.Done {
				return err
			}
			last = s
		}
		select {
		case <-ctx.Done():
		case <-wake:
		}
		if err := wait.Sleep(ctx, followPace); err != nil {
			return err
		}
	}
}
