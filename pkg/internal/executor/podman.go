package executor

import (
	"context"

	"github.com/mcagent/mcagent/pkg/internal/host/system"
	"github.com/mcagent/mcagent/pkg/internal/podman"
	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan"
)

// removePodmanObject stops the services once more, since a boot may have started them after the write phase.
func (r *runner) removePodmanObject(ctx context.Context, removal plan.PodmanRemoval) error {
	note, err := podman.Client{Output: r.host.Output}.Remove(ctx, removal, func() error {
		for _, service := range removal.Services {
			if removal.User != "" {
				service = unit.ForUser(removal.User, service)
			}
			if err := r.System.RunJob(ctx, system.Stop, service); err != nil {
				return err
			}
		}
		return nil
	})
	if note != "" {
		r.noteInCause(note)
	}
	return err
}
