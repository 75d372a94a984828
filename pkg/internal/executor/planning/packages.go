package planning

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/executor/program"
	"github.com/mcagent/mcagent/pkg/internal/packages"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

// addPackageFacts says what is installed, if the config or the ledger has any package.
func (pl Planner) addPackageFacts(ctx context.Context, in *plan.Input) error {
	declares := func(c *config.Resolved) bool { return c != nil && len(c.Packages) > 0 }
	if !declares(in.From) && !declares(in.To) && len(in.Facts.Ledger.Packages) == 0 {
		return nil
	}
	if pl.Host.Exists("/run/ostree-booted") || pl.Host.Exists("/ostree/repo") {
		return pl.layerPackages(ctx, in)
	}
	m, err := packages.Detect(pl.Host)
	switch {
	case err == nil:
		in.Facts.Packages, err = m.Facts(ctx)
		return err
	case pl.live() && declares(in.To):
		return &plan.UnreconcilableError{Field: "packages", Reason: err.Error()}
	}
	return nil
}

// layerPackages makes the packages of both configs part of their OS, for the boot backend.
func (pl Planner) layerPackages(ctx context.Context, in *plan.Input) error {
	in.Facts.Packages.Layered = true
	layered := func(c *config.Resolved) *config.Resolved {
		if c == nil {
			return nil
		}
		with := *c
		with.OS.Packages = nil
		for _, p := range c.Packages {
			if !p.Absent {
				with.OS.Packages = append(with.OS.Packages, layerSpec(p))
			}
		}
		return &with
	}
	if in.From, in.To = layered(in.From), layered(in.To); in.To == nil {
		return nil
	}
	for _, p := range in.To.Packages {
		known := in.From != nil && slices.ContainsFunc(in.From.Packages, func(old config.Package) bool { return old.Name == p.Name })
		if p.Absent && !known && pl.Host.Run(ctx, "rpm", "--query", p.Name) == nil {
			return &plan.UnreconcilableError{Field: "package " + p.Name, Reason: "on an OSTree host, mcagent removes only what it has layered; use an image without it"}
		}
	}
	return nil
}

// layerSpec names a package for rpm-ostree.
func layerSpec(p config.Package) string { return strings.TrimSuffix(p.Name+"-"+p.Version, "-") }

// layeredOf gives the old config's packages, without those that an offline tree could not layer.
func layeredOf(in plan.Input, actual config.OS) []config.Package {
	return slices.DeleteFunc(slices.Clone(in.From.Packages), func(p config.Package) bool {
		return in.Facts.Packages.Layered && !p.Absent && !slices.Contains(actual.Packages, layerSpec(p))
	})
}

// inheritPackages claims the packages that a failed update brought, and that its rollback
// could not remove. They go with the next change of packages, and hold up no other update.
func (pl Planner) inheritPackages(ctx context.Context, p *Proposal) error {
	open := p.State.Open
	if open == nil || !open.Remaining.Packages {
		return nil
	}
	failed, err := pl.LedgerOf(&open.Target)
	if err != nil {
		return err
	}
	in := p.Input
	in.Facts.Ledger = *failed
	if err := pl.addPackageFacts(ctx, &in); err != nil {
		return err
	}
	host := in.Facts.Packages
	for _, op := range open.Target.Packages {
		if _, claimed := p.Plan.Ledger.Packages[op.Name]; !claimed && failed.Packages[op.Name].Brought && host.Has(op.Name, "") {
			if p.Plan.Ledger.Packages == nil {
				p.Plan.Ledger.Packages = map[string]plan.PackageClaim{}
			}
			p.Plan.Ledger.Packages[op.Name] = plan.PackageClaim{Brought: true}
		}
		if host.After(p.Plan.Work.Packages).Has(op.Name, op.Version) != op.Before {
			p.Plan.Warnings = append(p.Plan.Warnings, "package "+op.String()+" is still as a failed update left it")
		}
	}
	return nil
}

// resolvePackages asks the package manager, if any package is to come or go, and adds its answer to the facts.
func (pl Planner) resolvePackages(ctx context.Context, p *Proposal) error {
	in := &p.Input
	if in.Facts.Packages.Manager == "" || p.Resumes {
		return nil
	}
	q := packages.Query{
		Request: plan.RequestPackages(*in), Facts: in.Facts.Packages, Replay: p.opsToReplay(), Recorded: packages.RecordedOps(p.State),
		Owned: func(file string) bool { _, ours := in.Facts.Ledger.Paths[file]; return ours },
	}
	if q.Request.Empty() && len(q.Replay) == 0 {
		return nil
	}
	repositories, err := plan.Diff(onlyRepositories(*in))
	if err != nil {
		return err
	}
	q.Repositories, q.Blobs = repositories.Work, repositories.Blobs
	var leftOut []string
	if p.Target.Proposed {
		q.Repositories, leftOut = packages.OnlySources(repositories.Work)
	}
	m, err := packages.Detect(pl.Host)
	if err != nil {
		return err
	}
	resolution, workspace, err := m.Resolve(ctx, q, in.Facts.Tree)
	if len(leftOut) > 0 {
		caveat := "the packages were resolved without the change of " + strings.Join(leftOut, ", ") + ", which could run a command"
		if err != nil {
			return fmt.Errorf("%w; %s, so roll that out first", err, caveat)
		}
		resolution.Warnings = append(resolution.Warnings, caveat)
	}
	if err != nil {
		return err
	}
	pl.Cache.closeLater(workspace)
	in.Facts.Packages.Resolution, in.Facts.Owner, p.Downloads = resolution, workspace.Owners(ctx, resolution.Tree), workspace
	if err := checkOtherEntries(*in); err != nil || len(resolution.Ops) == 0 || in.From == nil {
		return err
	}
	// Whatever else differs from the old config once the packages are in place is their doing.
	drift, err := plan.Diff(plan.Input{From: in.From, To: in.From, Facts: withoutResolution(in.Facts)})
	if err == nil {
		p.drifted = program.NamesOf(drift.Changes)
	}
	return nil
}

func withoutResolution(facts plan.Facts) plan.Facts {
	facts.Packages.Resolution = nil
	return facts
}

// checkOtherEntries refuses a resolution that meets one entry by breaking another.
func checkOtherEntries(in plan.Input) error {
	before := in.Facts.Packages
	after := before.After(before.Resolution.Ops)
	for _, p := range in.To.Packages {
		switch had, has := before.Has(p.Name, p.Version), after.Has(p.Name, p.Version); {
		case p.Absent && has && !had:
			return fmt.Errorf("cannot keep package %s absent: a declared package needs it; drop one of the two entries", p.Name)
		case !p.Absent && had && !has:
			return fmt.Errorf("cannot keep package %s at version %s: another declared package needs another; change one of the two entries", p.Name, p.Version)
		}
	}
	return nil
}

// opsToReplay gives the ops that a rollback undoes, or those of the same update while it waits.
// It gives none unless they leave nothing to install or remove.
func (p *Proposal) opsToReplay() []plan.PackageOp {
	ops := p.Target.packagesBack
	if open := p.State.Open; open != nil && open.State() == store.Pending && open.Target.Digest == p.digest {
		ops = open.Target.Packages
	}
	ops = slices.DeleteFunc(slices.Clone(ops), func(op plan.PackageOp) bool { return op.Before == op.After })
	after := p.Input
	after.Facts.Packages = after.Facts.Packages.After(ops)
	if left := plan.RequestPackages(after); len(left.Install)+len(left.Remove) > 0 {
		return nil
	}
	return ops
}

// packagesSince gives the ops that undo all that the generations after one did to packages.
func packagesSince(history []store.Generation, g store.Generation) []plan.PackageOp {
	var since plan.Work
	for _, later := range history {
		if later.Serial > g.Serial {
			since = since.Then(plan.Work{Packages: later.Packages})
		}
	}
	return since.Reverse().Packages
}

// onlyRepositories cuts an input down to the files that a package manager reads.
// The others may need what the packages bring.
func onlyRepositories(in plan.Input) plan.Input {
	cut := func(c *config.Resolved) *config.Resolved {
		if c == nil {
			return nil
		}
		entries := slices.DeleteFunc(slices.Clone(c.Entries), func(e config.Entry) bool { return !packages.IsRepositoryFile(e.Path) })
		for i := range entries {
			entries[i].User, entries[i].Group = config.Owner{}, config.Owner{}
		}
		return &config.Resolved{Entries: entries, Blobs: c.Blobs}
	}
	claims := maps.Clone(in.Facts.Ledger.Paths)
	maps.DeleteFunc(claims, func(file string, _ plan.Claim) bool { return !packages.IsRepositoryFile(file) })
	in.From, in.To, in.Facts.Ledger, in.Force = cut(in.From), cut(in.To), plan.Ledger{Paths: claims, Secrets: in.Facts.Ledger.Secrets}, false
	return in
}

// packageStep gives what it takes to plan the files again, or nil if no package changes.
func (p *Proposal) packageStep() *program.PackageStep {
	if len(p.Plan.Work.Packages) == 0 {
		return nil
	}
	return &program.PackageStep{
		Drifted: p.drifted, Planned: program.NamesOf(p.Plan.Changes), Force: p.Target.Force, RollbackTo: p.Target.rollbackTo,
	}
}

// PlanFilesAgain plans the open update on the host as its packages have left it. Only
// then is it known which files, accounts and links their scripts have made.
func (pl Planner) PlanFilesAgain(ctx context.Context, s *store.State, prog *program.Program) (*Proposal, error) {
	open, step := s.Open, prog.PackageStep
	base := s.Current()
	if open.Base != nil {
		base = open.Base
	}
	target, err := pl.targetOf(&open.Target)
	if err != nil {
		return nil, err
	}
	first, err := pl.LedgerOf(&open.Target)
	if err != nil {
		return nil, err
	}
	p := &Proposal{Target: target, State: s, Generation: open.Target.Number, inherited: prog.Inherited}
	if p.Input, err = pl.input(ctx, base, target.Config); err != nil {
		return nil, err
	}
	// The actions stay those of the first plan, so this one has nothing to refuse.
	lenient := *target.Policy
	lenient.Uncovered = policy.UncoveredReboot
	in := &p.Input
	in.Policy, in.Force, in.RollbackTo, in.Facts.Accounts.UndoneIDs = &lenient, step.Force, step.RollbackTo, s.UndoneIDs
	in.Facts.Secrets, in.Facts.SecretBlobs = first.Secrets, pl.Store.Blobs
	in.LeaveDrift = func(c policy.Change) bool {
		return slices.Contains(step.Drifted, program.NameOf(c)) && !slices.Contains(step.Planned, program.NameOf(c))
	}
	if err := pl.planOverLeftovers(p, base); err != nil {
		return nil, err
	}
	p.Plan.Ledger.Packages, p.Plan.Work.Packages = first.Packages, prog.Work.Packages
	return p, nil
}

// UndoneByPackages gives the writes that put back what a rollback's packages
// have changed of the committed generation. drifted names what differed before.
func (pl Planner) UndoneByPackages(ctx context.Context, g *store.Generation, drifted []string) (*plan.Delta, error) {
	in, err := pl.OwnInput(ctx, g)
	if err != nil {
		return nil, err
	}
	in.LeaveDrift = func(c policy.Change) bool { return slices.Contains(drifted, program.NameOf(c)) }
	return plan.Diff(in)
}
