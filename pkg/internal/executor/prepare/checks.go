package prepare

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/mcagent/mcagent/pkg/internal/executor/planning"
	"github.com/mcagent/mcagent/pkg/internal/executor/validators"
	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/internal/shortlist"
	"github.com/mcagent/mcagent/pkg/plan"
)

// CheckFresh makes sure that the way back leads to what the host has now.
func CheckFresh(h *host.Host, work plan.Work) error {
	paths, err := h.Stale(work)
	if err == nil && len(paths) > 0 {
		err = fmt.Errorf("%w: %s", planning.ErrStale, shortlist.Join(paths, 3, ", "))
	}
	return err
}

// checkMounts does for the paths below the mount points what prepare does for the others.
func (p *Preparer) checkMounts() error {
	if len(p.Program.Mounts.WithFiles()) > 0 {
		p.Transaction.MoveFiles()
	}
	if err := CheckFresh(p.Planner.Host, p.Program.Mounts.Old); err != nil {
		return err
	}
	return p.Planner.Host.CheckWritable(p.Program.Mounts.Old)
}

// LockAccounts takes the lock of the account files, if the work needs it, and
// makes sure under it that the plan still fits them.
func LockAccounts(ctx context.Context, h *host.Host, work plan.Work) (unlock func(), err error) {
	if unlock, err = h.LockAccounts(work); err != nil {
		return nil, err
	}
	if err := h.CheckAccounts(ctx, work); err != nil {
		unlock()
		return nil, fmt.Errorf("%w: %w", planning.ErrStale, err)
	}
	return unlock, nil
}

// checkAccountsLock finds a busy vipw before the node is drained.
func (p *Preparer) checkAccountsLock(ctx context.Context) error {
	unlock, err := LockAccounts(ctx, p.Planner.Host, p.Program.Work)
	if err == nil {
		unlock()
	}
	return err
}

// validate runs the validators on a private view of the new files. Where there
// can be no such view, it leaves them in the program, to run once the files are written.
func (p *Preparer) validate(ctx context.Context) error {
	if len(p.Proposal.Plan.Validators) == 0 || p.Program.PackagesDue() {
		return nil
	}
	if !p.live() {
		p.Note("validators are skipped on an offline tree")
		return nil
	}
	all, warnings := p.Validators.Applicable(ctx, p.Proposal.Plan.Validators)
	for _, text := range warnings {
		p.Warn(text)
	}
	scratch, work := p.Planner.Store.Path("preview"), p.Proposal.Plan.WholeWork()
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return err
	}
	defer os.Remove(scratch)
	err := validators.InView(all, work, func(paths []string) error {
		return p.Planner.Host.Preview(work, p.Proposal.Plan.Blobs, paths, scratch, func() error { return p.Validators.Check(ctx, all) })
	})
	if errors.Is(err, host.ErrNoPreview) {
		p.Warn(err.Error() + "; validators run after the writes instead, and a failure rolls back")
		p.Program.Validators = all
		return nil
	}
	return p.WithOutput(err)
}
