// Package diff compares a host with a config. It names each change, and gives
// the writes that make it. What a change needs to take effect is left to actions.
package diff

import (
	"cmp"
	"errors"
	"reflect"
	"slices"

	"github.com/mcagent/mcagent/pkg/plan/internal/accounts"
	"github.com/mcagent/mcagent/pkg/plan/internal/desired"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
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
	// Before and After are the host as it is, and as Work leaves it. Whoever reads
	// on through them must check Host.Err afterwards.
	Before, After *hostview.View
	Host          *hostview.Snapshot
}

// Compute compares what in.To declares with what the host has.
func Compute(in model.Input) (*Delta, error) {
	if in.To == nil || in.Facts.Tree == nil {
		return nil, errors.New("cannot plan without a config and a tree")
	}
	s := desired.New(in)
	accountChanges, err := ensureConfig(s)
	if err != nil {
		// What could not be read counted as missing, which may be what caused err.
		return nil, cmp.Or(s.Host.Err(), err)
	}
	d := &Delta{Before: s.Before, After: s.After, Host: s.Host, Ledger: s.Ledger, Warnings: s.Warnings}
	d.Changes = slices.Concat(accountChanges, pathChanges(s), osChanges(s))
	slices.SortFunc(d.Changes, func(a, b policy.Change) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	d.Work = s.Work()
	if !reflect.DeepEqual(normalOS(s.From.OS), normalOS(s.To.OS)) {
		d.Work.OS = &model.OSChange{From: s.From.OS, To: s.To.OS}
	}
	return d, s.Host.Err()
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
	if err := s.EnsureUnitStates(); err != nil {
		return nil, err
	}
	if err := a.EnsureKeys(); err != nil {
		return nil, err
	}
	return a.Changes, s.Finish()
}
