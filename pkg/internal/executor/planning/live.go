package planning

import (
	"context"

	"github.com/mcagent/mcagent/pkg/internal/podman"
	"github.com/mcagent/mcagent/pkg/plan"
)

func (pl Planner) liveFacts(ctx context.Context) plan.LiveFacts {
	if !pl.Host.Live() {
		return plan.LiveFacts{}
	}
	// The update and its rollback must be planned on one answer.
	inspected := map[plan.PodmanObject]plan.PodmanState{}
	return plan.LiveFacts{
		Podman: func(object plan.PodmanObject) (state plan.PodmanState, err error) {
			state, known := inspected[object]
			if !known {
				state, err = podman.Client{Output: pl.Host.Output}.Inspect(ctx, object)
				inspected[object] = state
			}
			return state, err
		},
		UnitsUsing: pl.Host.UnitsUsing,
		UserUnits:  func(user string) (active, failed []string, err error) { return pl.Host.UserUnits(ctx, user) },
	}
}
