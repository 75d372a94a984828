package executor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/executor/planning"
	"github.com/mcagent/mcagent/pkg/internal/executor/program"
	"github.com/mcagent/mcagent/pkg/internal/host/system"
	"github.com/mcagent/mcagent/pkg/internal/shortlist"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

const defaultAgentTimeout = 10 * time.Minute

// apply opens a transaction for a proposal that was made against r.state.
func (r *runner) apply(p *planning.Proposal) (Outcome, error) {
	if err := checkAllowed(p, r.state); err != nil {
		return Outcome{Result: Refused, Generation: p.Generation}, err
	}
	if err := r.CheckLimit(p); err != nil {
		return r.refuse(r.newTransaction(p).Target, err)
	}
	hold := func() { r.state.Held = r.state.Held || p.Source == planning.SourceHold }
	switch {
	case p.Resumes || r.txn != nil && r.txn.BeforeOwnWrite() && r.txn.Fingerprint == p.Fingerprint():
		hold()
		return r.resume()
	case p.Unchanged():
		hold()
		if !p.Target.Repair {
			r.state.Failure = nil
		}
		if err := r.save(); err != nil {
			return Outcome{}, err
		}
		return r.cleanUp(outcomeAt(r.state), nil)
	case r.stopping():
		return Outcome{}, errStopping
	case r.outageGoesOn(p):
		return Outcome{Result: Waiting, Generation: p.Generation, Reason: sourceIsDown}, nil
	}
	t, prog := r.newTransaction(p), p.Program()
	prepared := &preparer{Engine: r.Engine, ctx: r.ctx, proposal: p, txn: t, prog: prog}
	switch err := prepared.prepare(); {
	case errors.Is(err, planning.ErrStale):
		return Outcome{Result: Refused, Generation: p.Generation}, err
	case err != nil && r.ctx.Err() != nil:
		return Outcome{}, err
	case err != nil:
		return r.refuse(t.Target, err)
	}
	hold()
	if f := r.state.Failure; f != nil && r.txn != nil && r.txn.Reverting && f.Mark == r.txn.Target.Mark {
		f.RolledBack = true // The new update does what is left of that.
	}
	r.state.Start(t)
	r.state.Leftovers = prepared.leftovers
	r.txn, r.prog, r.fresh = t, prog, true
	r.claim()
	if idle(t, prog) {
		t.SkipToFinish()
	}
	return r.drive()
}

// CheckLimit gives the error with which the engine's Limit refuses a proposal. An
// update that has written its files is past refusing.
func (e *Engine) CheckLimit(p *planning.Proposal) error {
	if e.Limit == nil || p.Resumes {
		return nil
	}
	return e.Limit(p.Plan)
}

// idle reports whether a transaction changes nothing but the state.
func idle(t *store.Transaction, p *program.Program) bool {
	return t.State() == store.Pending && t.Prepared == nil && len(p.Work.Packages)+len(p.Work.Paths)+len(p.Work.Records)+len(p.Mounts.Points)+len(p.Actions)+len(p.Checks) == 0
}

// preparer does all that can fail before anything is changed, and fills in a
// transaction that is not yet in the journal.
type preparer struct {
	*Engine
	ctx      context.Context
	proposal *planning.Proposal
	txn      *store.Transaction
	prog     *program.Program
	// leftovers are those of earlier rollbacks that remain.
	leftovers store.Leftovers
}

func (p *preparer) report(kind EventKind, text string) {
	p.emit(Event{Kind: kind, Generation: p.proposal.Generation, Phase: plan.PhasePrepare, Text: text})
}

func (p *preparer) prepare() error {
	p.report(Began, "")
	p.prog.Parents = p.host.Parents(p.prog.Work, p.prog.Inherited.Work, p.prog.Inherited.Unrestored)
	if p.live() {
		p.prog.Proxy, p.prog.SideEffects = system.Proxy(), p.proposal.Plan.SideEffects
	}
	for _, step := range []func() error{
		func() error { return planning.CheckFetched(p.proposal.Target.Config) },
		p.restoreLeftovers,
		p.keepPackages,
		func() error { return p.checkFresh(p.prog.Work) },
		func() error { return p.host.CheckWritable(p.prog.Work) },
		p.checkMounts, p.sealState, p.validate, p.checkAccountsLock, p.prepareOS, p.installGuard, p.storeContents, p.saveOverwritten,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	if idle(p.txn, p.prog) {
		return nil
	}
	// Validators and downloads take long enough for others to change the host.
	if len(p.proposal.Plan.Validators) > 0 || p.txn.Prepared != nil {
		if err := p.checkFresh(p.prog.Work); err != nil {
			return err
		}
	}
	// Only a plan that drains a live host can be left waiting.
	if p.live() && program.Has(p.prog.Actions, policy.Drain) {
		p.txn.Fingerprint = p.proposal.Fingerprint()
	}
	return p.store.Reserve()
}

// installGuard comes early, so that the guard starts while the contents are stored.
func (p *preparer) installGuard() error {
	if idle(p.txn, p.prog) {
		return nil
	}
	return p.guardUnits().Install(p.ctx)
}

func (r *runner) newTransaction(p *planning.Proposal) *store.Transaction {
	target := store.Generation{
		Mark: p.Mark(), Serial: r.state.Serial + 1, Source: p.Source, Name: p.Target.Config.Name, Note: p.Target.Note,
		Time: r.clock().Wall, Disruption: p.Plan.Disruption, Changes: len(p.Plan.Changes),
		OwnersPending: p.Input.Facts.IgnoreOwners, Unrestored: p.Unrestored,
	}
	if g := r.state.OnDisk(); g != nil {
		target.Deferred = g.Deferred
	}
	target.Deferred = target.Deferred.With(r.bootID, p.Plan.NextBoot)
	if open := r.txn; open != nil && open.TreeDirty && !open.Reverting {
		target.Packages = r.prog.Written(open).Packages
	}
	target.Packages = plan.Work{Packages: target.Packages}.Then(plan.Work{Packages: p.Plan.Work.Packages}).Packages
	t := r.state.Begin(target, r.bootID, r.opts.Reboot, r.live() && r.Health != nil)
	t.AgentTimeout = cmp.Or(r.HealthTimeout, defaultAgentTimeout)
	t.SetTrial(r.opts.Trial, r.opts.TrialLogin)
	return t
}

// checkFresh makes sure that the way back leads to what the host has now.
func (e *Engine) checkFresh(work plan.Work) error {
	paths, err := e.host.Stale(work)
	if err == nil && len(paths) > 0 {
		err = fmt.Errorf("%w: %s", planning.ErrStale, abbreviate(paths))
	}
	return err
}

func abbreviate(names []string) string { return shortlist.Join(names, 3, ", ") }

// prepareOS has the backend get ready, or records that an offline tree could not take the change.
func (p *preparer) prepareOS() error {
	to, have := p.proposal.Input.To.OS, config.OS{}
	if g := p.proposal.State.OnDisk(); g != nil {
		if have = p.proposal.Input.From.OS; g.ActualOS != nil {
			have = *g.ActualOS
		}
	}
	if p.live() && to.FIPS != have.FIPS {
		if err := p.checkFIPS(to.FIPS); err != nil {
			return err
		}
	}
	var record json.RawMessage
	var err error
	if needsBackend(have, to) {
		record, err = p.Boot.Prepare(p.ctx, plan.OSChange{From: have, To: to}, func(text string) { p.report(Note, text) })
	}
	unsupported := errors.Is(err, errors.ErrUnsupported)
	switch {
	case !p.live() && (unsupported || err == nil && to.FIPS != have.FIPS):
		p.txn.Target.ActualOS = &have
		if p.proposal.Plan.Work.OS != nil {
			p.report(Warning, "this tree cannot take the kernel or OS change; the first live run will make it")
		}
		return nil
	case unsupported && alreadyRunning(p.proposal.Plan):
		return nil
	}
	p.txn.Prepared = record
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

func (e *Engine) checkFIPS(want bool) error {
	flag, _ := e.host.ReadFile("/proc/sys/crypto/fips_enabled")
	if on := strings.TrimSpace(string(flag)) == "1"; on != want {
		return &plan.UnreconcilableError{Field: "fips", Reason: "the running kernel is not in that mode, and only an installer can switch it"}
	}
	return nil
}
