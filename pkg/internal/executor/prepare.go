package executor

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

const defaultPatience = 10 * time.Minute

// apply opens a transaction for a proposal that was made against r.state.
func (r *runner) apply(p *Proposal) (Outcome, error) {
	if err := p.admissible(r.state); err != nil {
		return Outcome{Result: Refused, Generation: p.Generation}, err
	}
	hold := func() { r.state.Held = r.state.Held || p.source == SourceHold }
	switch {
	case p.Resumes || r.txn != nil && early(r.txn) && r.txn.Fingerprint == p.fingerprint():
		hold()
		return r.resume()
	case p.unchanged():
		hold()
		if !p.target.repair {
			r.state.Failure = nil
		}
		if err := r.save(); err != nil {
			return Outcome{}, err
		}
		return r.conclude(outcomeAt(r.state), nil)
	case r.stopping():
		return Outcome{}, errStopping
	}
	t, prog, err := r.prepare(p)
	switch {
	case errors.Is(err, ErrStale):
		return Outcome{Result: Refused, Generation: p.Generation}, err
	case err != nil && r.ctx.Err() != nil:
		return Outcome{}, err
	case err != nil:
		return r.refuse(t.Target, err)
	}
	hold()
	r.state.Serial, r.state.Open, r.txn, r.prog, r.fresh = t.Target.Serial, t, t, prog, true
	r.own()
	if idle(t, prog) {
		t.Phase = plan.PhaseFinish
	}
	return r.drive()
}

// idle reports whether a transaction changes the records alone.
func idle(t *store.Transaction, p *program) bool {
	return !t.Written && t.Prepared == nil && len(p.Work.Paths)+len(p.Work.Records)+len(p.Actions)+len(p.Checks) == 0
}

// prepare does all that can fail before anything is changed.
func (r *runner) prepare(p *Proposal) (*store.Transaction, *program, error) {
	t, prog := r.newTransaction(p), p.program()
	say := func(kind EventKind, text string) {
		r.emit(Event{Kind: kind, Generation: p.Generation, Phase: plan.PhasePrepare, Text: text})
	}
	say(Began, "")
	for _, step := range []func() error{
		func() error { return complete(p.target.Config) },
		func() error { return r.checkFresh(prog.Work) },
		func() error { return r.host.CheckWritable(prog.Work) },
		func() (err error) { prog.Validators, err = r.validate(p.Plan, say); return err },
		func() error { return r.prepareOS(p, t, say) },
		func() error { return r.keep(p, t, prog) },
		func() error { return r.saveOverwritten(p, t.Target.Serial, say) },
	} {
		if err := step(); err != nil {
			return t, nil, err
		}
	}
	if idle(t, prog) {
		return t, prog, nil
	}
	// Only a plan that drains a live host can be left waiting.
	if r.live() && has(prog.Actions, policy.Drain) {
		t.Fingerprint = p.fingerprint()
	}
	if err := r.store.Reserve(); err != nil {
		return t, nil, err
	}
	return t, prog, r.arm()
}

func (r *runner) newTransaction(p *Proposal) *store.Transaction {
	t := &store.Transaction{
		Target: store.Generation{
			Mark: p.mark(), Serial: r.state.Serial + 1, Source: p.source, Name: p.target.Config.Name, Note: p.target.Note,
			Time: r.clock().wall, Disruption: p.Plan.Disruption, Changes: len(p.Plan.Changes),
			OwnersOwed: p.Input.Facts.IgnoreOwners,
		},
		Phase: plan.PhaseWait, BootID: r.bootID, Consent: r.opts.Reboot, Trial: r.opts.Trial,
		NodeChecks: r.live() && r.Health != nil, Patience: cmp.Or(r.HealthTimeout, defaultPatience),
	}
	old := r.txn
	if old == nil {
		return t
	}
	t.Drained, t.Disrupted = old.Drained, old.Disrupted
	if !old.Written {
		return t
	}
	t.Written, t.Activated, t.WasActive = true, old.Activated, old.WasActive
	if !old.Reverting {
		t.Base, t.OS, t.Booted = onDisk(r.state), old.OS, old.Booted
	}
	return t
}

func complete(c *config.Resolved) error {
	if len(c.Unknown) > 0 {
		return fmt.Errorf("cannot apply a config that was not fetched whole: %s", strings.Join(c.Unknown, ", "))
	}
	return nil
}

// checkFresh makes sure that the way back leads to what the host has now.
func (r *runner) checkFresh(work plan.Work) error {
	paths, err := r.host.Differing(work.Reverse())
	if err == nil && len(paths) > 0 {
		err = fmt.Errorf("%w: %s", ErrStale, some(paths))
	}
	return err
}

func some(names []string) string {
	const shown = 3
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

// prepareOS has the backend get ready, or records what an offline tree owes.
func (r *runner) prepareOS(p *Proposal, t *store.Transaction, say func(EventKind, string)) error {
	to, have := p.target.Config.OS, config.OS{}
	if g := onDisk(r.state); g != nil {
		if have = p.Input.From.OS; g.ActualOS != nil {
			have = *g.ActualOS
		}
	}
	if r.live() && to.FIPS != have.FIPS {
		if err := r.checkFIPS(to.FIPS); err != nil {
			return err
		}
	}
	change := plan.OSChange{From: have, To: to}
	var record json.RawMessage
	var err error
	switch fields := osFields(change); {
	case len(fields) == 0:
	case r.Boot != nil:
		record, err = r.Boot.Prepare(r.ctx, change, func(text string) { say(Note, text) })
	default:
		err = fmt.Errorf("cannot change %s: this host has no boot backend: %w", strings.Join(fields, ", "), errors.ErrUnsupported)
	}
	unsupported := errors.Is(err, errors.ErrUnsupported)
	switch {
	case !r.live() && (unsupported || err == nil && to.FIPS != have.FIPS):
		t.Target.ActualOS = &have
		if p.Plan.Work.OS != nil {
			say(Warning, "this tree cannot take the kernel or OS change; it is owed to the first live run")
		}
		return nil
	case unsupported && alreadyRunning(p.Plan):
		return nil
	}
	t.Prepared = record
	return err
}

// osFields names what needs a backend. FIPS mode is only ever checked.
func osFields(c plan.OSChange) (fields []string) {
	note := func(name string, from, to []string) {
		if len(from)+len(to) > 0 && !reflect.DeepEqual(from, to) && !slices.Contains(fields, name) {
			fields = append(fields, name)
		}
	}
	note("kernelArguments", c.From.KernelArguments, c.To.KernelArguments)
	note("kernelArguments", c.From.AbsentKernelArguments, c.To.AbsentKernelArguments)
	note("osImageURL", []string{c.From.Image, c.From.PinnedImage}, []string{c.To.Image, c.To.PinnedImage})
	note("extensions", c.From.Extensions, c.To.Extensions)
	note("kernelType", []string{c.From.KernelType}, []string{c.To.KernelType})
	return fields
}

// alreadyRunning reports whether the plan found the running system to be as its OS changes want.
func alreadyRunning(p *plan.Plan) bool {
	kinds := []policy.Kind{policy.KindKernelArguments, policy.KindOSImage, policy.KindExtensions, policy.KindKernelType}
	return !slices.ContainsFunc(p.Changes, func(c policy.Change) bool { return slices.Contains(kinds, c.Kind) && !c.Inert() })
}

func (r *runner) checkFIPS(want bool) error {
	flag, _ := r.host.ReadFile("/proc/sys/crypto/fips_enabled")
	if on := strings.TrimSpace(string(flag)) == "1"; on != want {
		return &plan.UnreconcilableError{Field: "fips", Reason: "the running kernel is not in that mode, and only an installer can switch it"}
	}
	return nil
}
