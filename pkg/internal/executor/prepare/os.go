package prepare

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

// prepareOS has the backend get ready, or records that an offline tree could not take the change.
func (p *Preparer) prepareOS(ctx context.Context) error {
	to, have := p.Proposal.Input.To.OS, config.OS{}
	if g := p.Proposal.State.OnDisk(); g != nil {
		if have = p.Proposal.Input.From.OS; g.ActualOS != nil {
			have = *g.ActualOS
		}
	}
	if p.live() && to.FIPS != have.FIPS {
		if err := checkFIPS(p.Planner.Host, to.FIPS); err != nil {
			return err
		}
	}
	var record json.RawMessage
	var err error
	if needsBackend(have, to) {
		record, err = p.Boot.Prepare(ctx, plan.OSChange{From: have, To: to}, p.Note)
	}
	unsupported := errors.Is(err, errors.ErrUnsupported)
	switch {
	case !p.live() && (unsupported || err == nil && to.FIPS != have.FIPS):
		p.Transaction.Target.ActualOS = &have
		if p.Proposal.Plan.Work.OS != nil {
			p.Warn("this tree cannot take the kernel or OS change; the first live run will make it")
		}
		return nil
	case unsupported && alreadyRunning(p.Proposal.Plan):
		return nil
	}
	p.Transaction.Prepared = record
	return err
}

// needsBackend leaves out FIPS mode, which is only ever checked.
func needsBackend(from, to config.OS) bool {
	return !slices.Equal(from.KernelArguments, to.KernelArguments) || !slices.Equal(from.AbsentKernelArguments, to.AbsentKernelArguments) ||
		from.Image != to.Image || from.PinnedImage != to.PinnedImage ||
		!slices.Equal(from.Extensions, to.Extensions) || from.KernelType != to.KernelType || !slices.Equal(from.Packages, to.Packages)
}

// alreadyRunning reports whether the plan found the running system to be as its OS changes want.
func alreadyRunning(p *plan.Plan) bool {
	kinds := []policy.Kind{policy.KindKernelArguments, policy.KindOSImage, policy.KindExtensions, policy.KindKernelType, policy.KindPackage}
	return !slices.ContainsFunc(p.Changes, func(c policy.Change) bool { return slices.Contains(kinds, c.Kind) && !c.Inert() })
}

func checkFIPS(h *host.Host, want bool) error {
	flag, _ := h.ReadFile("/proc/sys/crypto/fips_enabled")
	if on := strings.TrimSpace(string(flag)) == "1"; on != want {
		return &plan.UnreconcilableError{Field: "fips", Reason: "the running kernel is not in that mode, and only an installer can switch it"}
	}
	return nil
}
