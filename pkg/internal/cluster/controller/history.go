package controller

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
	"github.com/mcagent/mcagent/pkg/internal/rollout"
)

// rememberedHistory is the last history that the leader saw on a pool.
type rememberedHistory struct {
	pool    types.UID
	history rollout.History
}

// restoreHistory makes a pool's history and its spec.configuration agree. A 'kubectl replace'
// drops both, and a controller of an earlier release sets only the second.
func (r *round) restoreHistory(ctx context.Context, g *cluster.Group) error {
	if g.Err != nil {
		return nil
	}
	// A pool that was saved from another cluster names renders that this one lacks.
	ours := func(c cluster.Configuration) string {
		if render := r.Config(c.Name); render == nil || render.GetLabels()[cluster.PoolLabel] != g.Name {
			return ""
		}
		return c.Name
	}
	h, last, target := g.History, r.histories[g.Name], g.Spec.Configuration
	if len(h.Entries) == 0 && last.pool == g.UID {
		h = last.history
	}
	if name := ours(target); len(h.Entries) == 0 || name != "" && !h.Has(name) {
		h = h.WithUnrecorded(ours(g.Status.Configuration), name, r.now)
	}
	r.histories[g.Name] = rememberedHistory{g.UID, h}
	if target.Name != h.Last().Render {
		target = cluster.Configuration{Name: h.Last().Render}
	}
	if len(h.Entries) == 0 || h.Last().Number == g.History.Last().Number && target.Name == g.Spec.Configuration.Name {
		return nil
	}
	return r.setHistory(ctx, g, h, target, nil)
}

// recordOutcome notes in the history that the pool's rollout has completed or failed.
func (r *round) recordOutcome(ctx context.Context, g *cluster.Group, d rollout.Decision) error {
	h, changed := g.History.Observed(d, r.now)
	if !changed {
		return nil
	}
	return unlessOutdated(r.setHistory(ctx, g, h, g.Spec.Configuration, nil))
}

func (r *round) setHistory(ctx context.Context, g *cluster.Group, h rollout.History, target cluster.Configuration, annotations map[string]string) error {
	if err := r.mayWrite(); err != nil {
		return err
	}
	if err := r.client.SetHistory(ctx, g, h, target, annotations); err != nil {
		return err
	}
	r.histories[g.Name] = rememberedHistory{g.UID, h}
	return nil
}
