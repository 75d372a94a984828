package interim

import (
	"context"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/executor/planning"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
)

// Propose plans the interim config of a target, and calls progress before each plan of a part.
// It gives no proposal if the whole target must wait, or if anything is in doubt.
func Propose(ctx context.Context, planner planning.Planner, t planning.Target, progress func()) (*planning.Proposal, *Part) {
	own, err := planner.RepairTarget(nil)
	if err != nil {
		return nil, nil // A host's first config is never split.
	}
	// A new check of the policy may pass only with the whole target.
	if len(t.Policy.Checks) > 0 && store.DigestOf(t.Policy.Checks) != store.DigestOf(own.Policy.Checks) {
		return nil, nil
	}
	whole, err := planner.Plan(ctx, t)
	if err != nil {
		return nil, nil
	}
	propose := func(c *config.Resolved) *planning.Proposal {
		progress()
		p, _ := planner.Plan(ctx, whole.Interim(c)) // A part that is refused waits for the rest.
		return p
	}
	part := Split(Input{From: own.Config, To: t.Config, Whole: whole.Plan, Plan: func(c *config.Resolved) *plan.Plan {
		if p := propose(c); p != nil {
			return p.Plan
		}
		return nil
	}})
	if part == nil {
		return nil, nil
	}
	if p := propose(part.Config); p != nil && Harmless(p.Plan) && len(p.Plan.Changes) > 0 {
		return p, part
	}
	return nil, nil
}
