package rollout

import (
	"context"
	"fmt"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/shortlist"
)

// Arrival is a config from outside a pool that one of its nodes has: that of
// another pool, of the pool under an earlier name, or one that was assigned by hand.
type Arrival struct {
	Node   string
	Config *config.Resolved
}

// CheckArrival refuses a render that would take from a node what a fragment that no pool
// selects declares. [config.Ignored] cannot see that, since it compares one pool's renders.
func CheckArrival(ctx context.Context, render *config.Resolved, arrivals []Arrival, unselected []*config.Fragment, maxFileSize int64) error {
	if len(arrivals) == 0 {
		return nil
	}
	for _, f := range unselected {
		merged, err := config.Merge([]*config.Fragment{f})
		if err != nil {
			continue // No node can have what a broken fragment declares.
		}
		declared, err := merged.Resolve(ctx, config.ResolveOptions{MaxFileSize: maxFileSize})
		if err != nil {
			continue
		}
		for _, a := range arrivals {
			if lost := config.Dropped(a.Config, render, declared); len(lost) > 0 {
				return fmt.Errorf("cannot remove %s from node %s, since %s declares that and no pool selects it; "+
					"have the pool select it, or delete it", shortlist.Join(lost, 10, ", "), a.Node, f.File)
			}
		}
	}
	return ctx.Err()
}
