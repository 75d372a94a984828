package executor

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/executor/health"
	"github.com/mcagent/mcagent/pkg/internal/packages"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

// Proposal is a plan for one host as it was at one moment.
type Proposal struct {
	Plan *plan.Plan
	// Input is what the plan was made from.
	Input plan.Input
	// Generation is what the host will have, and Parent what it has.
	Generation, Parent uint64
	// Resumes is set if the target is already written. Plan then shows what is still to do.
	Resumes bool

	target Target
	source string
	digest string
	// state is what the plan was made against, and inherited what it takes over.
	state     *store.State
	inherited steps
	// unrestored lists what a rollback has left, and this plan cannot restore either.
	unrestored []string
}

// Plan compares the host with a target. It changes nothing and takes no lock.
func (e *Engine) Plan(ctx context.Context, t Target) (*Proposal, error) {
	s, err := e.store.Load()
	if err != nil {
		return nil, err
	}
	return e.propose(ctx, s, t)
}

func (e *Engine) propose(ctx context.Context, s *store.State, t Target) (*Proposal, error) {
	p := &Proposal{target: t, source: t.source(s), digest: t.Config.Digest(), state: s}
	var err error
	if p.Generation, err = number(s, p.source, t.Generation, p.digest); err != nil {
		return nil, err
	}
	if g := s.Current(); g != nil {
		p.Parent = g.Number
	}
	base := s.OnDisk()
	if open := s.Open; open != nil {
		p.Resumes = open.OwnWriteBegun && !open.Reverting && p.is(base) && !t.Force &&
			(!open.Halted || base.Policy == digestOf(t.Policy))
		if open.CanBeSuperseded() {
			prog, err := e.readProgram(open)
			if err != nil {
				return nil, err
			}
			p.inherited = prog.handover(open)
		}
	}
	if p.Input, err = e.input(ctx, base, t.Config); err != nil {
		return nil, err
	}
	in := &p.Input
	in.Policy, in.Force, in.LeaveDrift = t.Policy, t.Force, t.LeaveDrift
	in.Facts.Owed, in.Facts.OwedUndo, in.Facts.OwedChanges = p.inherited.Actions, p.inherited.Undo, p.inherited.CommandChanges
	in.RollbackTo, in.Facts.Accounts.UndoneIDs = t.rollbackTo, s.UndoneIDs
	if p.Resumes || in.LeaveDrift == nil && t.Generation != 0 && p.is(base) && !base.OwnersPending {
		in.LeaveDrift = func(policy.Change) bool { return true }
	}
	if err := e.planOverLeftovers(p, base); err != nil {
		return nil, err
	}
	if err := e.checkNextBoot(ctx, p); err != nil {
		return nil, err
	}
	for _, a := range p.optionalActions() {
		p.Plan.Warnings = append(p.Plan.Warnings, "an earlier update could not "+describe(a)+"; this one tries once more, and goes on if that fails")
	}
	if inTheWay(s) {
		p.Plan.Warnings = append(p.Plan.Warnings, unfinished(s.Open).Error())
	}
	return p, nil
}

// is reports whether the proposal is for that very generation.
func (p *Proposal) is(g *store.Generation) bool {
	return g != nil && g.Source == p.source && g.Mark == p.mark()
}

func (p *Proposal) mark() store.Mark { return store.Mark{Number: p.Generation, Digest: p.digest} }

func unfinished(t *store.Transaction) error {
	if t.NeedsConfirmation() {
		return fmt.Errorf("generation %d is on trial, and %w: run `mcagent confirm` or `mcagent rollback`", t.Target.Number, ErrUnfinished)
	}
	return fmt.Errorf("generation %d is unfinished, and %w: see `mcagent status`", t.Target.Number, ErrUnfinished)
}

// input gathers the facts of a host whose tree has the generation base.
func (e *Engine) input(ctx context.Context, base *store.Generation, to *config.Resolved) (in plan.Input, err error) {
	in.To = to
	if in.From, err = e.readConfig(base); err != nil {
		return in, err
	}
	in.Facts = plan.Facts{Tree: e.host.Tree(), First: base == nil, IgnoreOwners: !e.host.Privileged() && !e.live()}
	in.Facts.Accounts = e.host.AccountFacts(ctx, e.now())
	if to != nil {
		db := packages.Open(ctx, e.host, in.Facts.Tree)
		in.Facts.Package, in.Facts.SavedPackageFile = db.State, db.CopiesIn(store.Dir+"/"+overwrittenDir)
	}
	var have config.OS
	if base != nil {
		ledger, err := readRecord[plan.Ledger](e, "list of owned paths", base, base.Ledger)
		if err != nil {
			return in, err
		}
		in.Facts.Ledger = *ledger
		if base.ActualOS != nil && e.live() {
			actual := *in.From
			actual.OS = *base.ActualOS
			in.From = &actual
		}
		have = in.From.OS
	}
	if e.live() && e.System.Booted() {
		in.Facts.Units = activeUnits(sync.OnceValues(func() ([]string, error) { return e.System.ActiveUnits(ctx) }))
		in.Facts.FailedUnits = func() ([]string, error) { return health.Failed(ctx, e.System) }
		in.Facts.OwnUnit = sync.OnceValue(func() string { return e.System.OwnUnit(ctx) })
		in.Facts.AuditLocked = sync.OnceValue(func() bool { return e.auditLocked(ctx) })
	}
	if to != nil && !reflect.DeepEqual(have, to.OS) {
		in.Facts.Boot, err = e.bootFacts(ctx, have)
	}
	return in, err
}

type activeUnits func() ([]string, error)

func (f activeUnits) Active() ([]string, error) { return f() }

// auditLocked takes the rules for locked when it cannot tell, which plans a reboot.
func (e *Engine) auditLocked(ctx context.Context) bool {
	out, err := e.host.Output(ctx, "auditctl", "-s")
	return err != nil || bytes.Contains(out, []byte("enabled 2"))
}

func (e *Engine) bootFacts(ctx context.Context, from config.OS) (plan.BootFacts, error) {
	facts, err := e.Boot.Facts(ctx, from)
	if err == nil && e.live() && facts.Cmdline == nil {
		if line, err := e.host.ReadFile("/proc/cmdline"); err == nil {
			facts.Cmdline = config.SplitKernelArguments(string(line))
		}
	}
	return facts, err
}

// program gives what the proposal would journal.
func (p *Proposal) program() *program {
	checks := slices.Clone(p.Plan.Checks)
	for _, c := range p.inherited.Checks {
		replaced := slices.ContainsFunc(checks, func(own policy.Check) bool { return own.Unit == c.Unit }) ||
			slices.ContainsFunc(p.Plan.Changes, func(own policy.Change) bool { return own.Kind == policy.KindUnit && own.Name == c.Unit }) ||
			slices.ContainsFunc(p.Plan.Actions, func(own plan.Action) bool { return own.Type == policy.Stop && own.Unit == c.Unit })
		if !replaced && !policy.MatchUnit(p.target.Policy.IgnoreUnits, c.Unit) {
			checks = append(checks, c)
		}
	}
	return &program{
		steps: steps{
			Work: p.Plan.Work, Actions: p.Plan.Actions, Undo: p.Plan.Rollback.Actions, Checks: checks,
			Optional: p.optionalActions(), CommandChanges: p.commandChanges(),
		},
		Inherited:     p.inherited,
		HaltOnFailure: p.target.Policy.OnFailure == policy.FailHalt,
		Repair:        p.target.repair,
		IgnoreUnits:   p.target.Policy.IgnoreUnits,
		Settle:        p.target.Policy.SettleTime(),
	}
}

// fingerprint is equal for two proposals that do the same to the same generation.
func (p *Proposal) fingerprint() string {
	var parent store.Generation
	if g := p.state.OnDisk(); g != nil {
		parent = *g
	}
	return digestOf(struct {
		Parent, Target store.Mark
		Source         string
		Changes        []policy.Change
		Validators     []plan.Validator
		Program        *program
	}{parent.Mark, p.mark(), p.source, p.Plan.Changes, p.Plan.Validators, p.program()})
}

// encode marshals plain data. A failure is a bug, and must never be stored as an empty record.
func encode(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}

// digestOf names plain data as the store would.
func digestOf(v any) string { return config.ContentOf(encode(v)).Digest }
