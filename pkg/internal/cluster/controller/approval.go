package controller

import (
	"context"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
)

// dropVoidApproval removes the approval of a render that the pool has left. It must
// come before the pool's next render, which may be that one again.
func (r *round) dropVoidApproval(ctx context.Context, g *cluster.Group) error {
	if g.Err != nil || !g.Approval().VoidFor(g.Spec.Configuration.Name) {
		return nil
	}
	if err := r.mayWrite(); err != nil {
		return err
	}
	return r.client.SetApproval(ctx, g.Pool, nil)
}
