// Package diff compares a host with a config. It names each change, and gives
// the writes that make it. What a change needs to take effect is left to actions.
package diff

import (
	"cmp"
	"errors"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/accounts"
	"github.com/mcagent/mcagent/pkg/plan/internal/desired"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/plan/internal/packaging"
	"github.com/mcagent/mcagent/pkg/policy"
)

// Delta is how a host differs from a config, and what would end the difference.
type Delta struct {
	// Changes are sorted by kind, and then by name.
	Changes []policy.Change
	Work    model.Work
	// Ledger is the host's ledger once Work is done.
	Ledger   model.Ledger
	Warnings []string
	// Discarded has the saved originals that will never come back, by path.
	Discarded map[string]model.Node
	// Assumptions say what could not be compared.
	Assumptions []string
	// Switches has the state that the update gives each unit which it starts or stops for that.
	Switches map[string]config.UnitState
	// Refusal is set if Work cannot bring about one of the changes.
	Refusal error
	// Before and After are the host as it is, and as Work leaves it. Whoever reads
	// on through them must check Host.Err afterwards.
	Before, After *hostview.View
	Host          *hostview.Snapshot

	input *model.Input
}

// Compute compares what in.To declares with what the host has.
func Compute(in model.Input) (*Delta, error) {
	if in.To == nil || in.Facts.Tree == nil {
		return nil, errors.New("cannot plan without a config and a tree")
	}
	// The files are planned on the host as the packages will leave it.
	today, packages := in.Facts.Tree, packaging.Compare(in)
	if r := in.Facts.Packages.Resolution; r != nil {
		in.Facts.Tree = r.Tree
	}
	s := desired.New(in)
	accountChanges, err := ensureConfig(s)
	if err != nil {
		// What could not be read counted as missing, which may be what caused err.
		return nil, cmp.Or(s.Host.Err(), err)
	}
	d := &Delta{input: &s.Input, Before: s.Before, After: s.After, Host: s.Host, Warnings: s.Warnings, Discarded: s.Discarded}
	d.Changes = slices.Concat(accountChanges, pathChanges(s), osChanges(s), packages.Changes)
	slices.SortFunc(d.Changes, func(a, b policy.Change) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	for _, file := range s.Undecrypted {
		d.Assumptions = append(d.Assumptions, "the secret "+file+" has another text than before, which only a host with the key can tell")
	}
	d.Ledger, d.Switches = s.Ledger, switchesOf(s, d.Changes)
	d.Work, d.Refusal = s.Work(), s.Refusal()
	d.Work.Packages, d.Ledger.Packages, d.Warnings = packages.Ops, packages.Claims, append(d.Warnings, packages.Warnings...)
	if in.Facts.Packages.Resolution != nil {
		d.Before = hostview.NewView(s.Host.Beside(today), s.Before.Blobs, 0)
	}
	if !reflect.DeepEqual(normalOS(s.From.OS), normalOS(s.To.OS)) {
		d.Work.OS = &model.OSChange{From: s.From.OS, To: s.To.OS}
	}
	return d, s.Host.Err()
}

// EditOf gives the change that an edit of something in a config would be. The
// name is a path, a unit's name, "user:NAME", "group:NAME" or "os".
func (d *Delta) EditOf(c *config.Resolved, name string) policy.Change {
	edit := policy.Change{Kind: policy.KindUnit, Name: name, Op: policy.Modify}
	switch kind, account, _ := strings.Cut(name, ":"); {
	case path.IsAbs(name):
		file := d.After.RealParent(name)
		claim, owned := d.Ledger.Paths[file]
		if !owned {
			claim.Name = name
		}
		edit.Kind, edit.Name = classify(file, claim, model.FindEntry(c, cmp.Or(claim.Name, file)))
		edit.Paths = []string{file}
	case name == "os":
		// Every change of the OS takes the same action, so one kind stands for all.
		edit.Kind = policy.KindKernelArguments
	case kind == string(policy.KindUser) || kind == string(policy.KindGroup):
		edit.Kind, edit.Name = policy.Kind(kind), account
	default:
		// A rule may pick a unit by its files.
		for _, e := range c.Entries {
			if of, _ := unit.OfPath(e.Path); of == name && e.Type != config.Directory {
				edit.Paths = append(edit.Paths, d.After.RealParent(e.Path))
			}
		}
	}
	return edit
}

// ensureConfig makes a state want all that its config declares, in the order in
// which Ignition would provision it. It gives the changes of users, groups and keys.
func ensureConfig(s *desired.State) ([]policy.Change, error) {
	if err := checkFrozen(s); err != nil {
		return nil, err
	}
	s.RestoreOriginals()
	if err := s.PlaceEntries(); err != nil {
		return nil, err
	}
	a, err := accounts.Ensure(s)
	if err != nil {
		return nil, err
	}
	if err := s.EnsureEntries(a.IDs()); err != nil {
		return nil, err
	}
	if err := s.EnsureAbsent(); err != nil {
		return nil, err
	}
	if err := s.EnsureUnitStates(); err != nil {
		return nil, err
	}
	if err := a.Finish(); err != nil {
		return nil, err
	}
	if err := s.Finish(); err != nil {
		return nil, err
	}
	return a.Changes, a.CheckLogins()
}
