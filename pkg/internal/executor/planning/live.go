package planning

import (
	"context"

	"github.com/mcagent/mcagent/pkg/plan"
)

func (pl Planner) liveFacts(ctx context.Context) plan.LiveFacts {
	if !pl.Host.Live() {
		return plan.LiveFacts{}
	}
	return plan.LiveFacts{
		UnitsUsing: pl.Host.UnitsUsing,
		UserUnits:  func(user string) (active, failed []string, err error) { return pl.Host.UserUnits(ctx, user) },
	}
}
