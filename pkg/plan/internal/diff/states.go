package diff

import (
	"fmt"
	"slices"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/desired"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/policy"
)

// switchDetails name, in a change, the start or the stop that gives a unit a state.
var switchDetails = map[config.UnitState]string{config.Running: "start", config.Stopped: "stop"}

func declaredState(c *config.Resolved, name string) config.UnitState {
	if u := model.FindUnit(c, name); u != nil {
		return u.State
	}
	return ""
}

// runStateParts gives a part for each unit of which either config says whether it runs.
// It notes in the ledger what state such a unit had first.
func runStateParts(s *desired.State) (parts []part) {
	var names []string
	for _, u := range slices.Concat(s.From.Units, s.To.Units) {
		if u.State != "" {
			names = append(names, u.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	catalog := unit.NewCatalog(s.After)
	for _, name := range model.SortedSet(names) {
		old, next := declaredState(s.From, name), declaredState(s.To, name)
		have, first := stateOnHost(s, catalog.Load(name).Name, old), s.Facts.Ledger.UnitStates[name]
		if old == "" && !s.Facts.Imagined {
			first = have
		}
		want := next
		if next == "" {
			want = stateWithoutUs(s, catalog, name, old, first)
		} else if first != "" {
			if s.Ledger.UnitStates == nil {
				s.Ledger.UnitStates = map[string]config.UnitState{}
			}
			s.Ledger.UnitStates[name] = first
		}
		pt := part{kind: policy.KindUnit, name: name, was: old != "", is: next != "", switches: true}
		// Nothing runs on an offline tree, and an imagined host may have either state.
		switch differs := want != "" && have != want && (have != "" || s.Facts.Imagined); {
		case differs && old == next:
			pt.effect, pt.details = policy.Repair, []string{switchDetails[want]}
		case differs && next == "":
			pt.effect, pt.details = policy.Restore, []string{switchDetails[want]}
		case differs:
			pt.effect, pt.details = policy.Update, []string{switchDetails[want]}
		case old != next:
			pt.effect = model.InertEffect(model.OpOf(pt.was, pt.is))
		}
		parts = append(parts, pt)
	}
	return parts
}

// stateOnHost gives the state that a unit has, or "" if that is not known.
func stateOnHost(s *desired.State, name string, declared config.UnitState) config.UnitState {
	switch {
	case s.Facts.Imagined:
		return declared
	case s.Facts.Units == nil:
		return ""
	}
	active, err := s.Facts.Units.Active()
	if err != nil {
		s.Host.Fail(fmt.Errorf("cannot list the running units: %w", err))
	}
	if _, runs := slices.BinarySearch(active, name); runs {
		return config.Running
	}
	return config.Stopped
}

// stateWithoutUs gives the state to put back when a config drops its own, or "" to leave the unit
// as it is. What is enabled is not stopped, and what is disabled or removed is not started.
func stateWithoutUs(s *desired.State, catalog *unit.Catalog, name string, dropped, first config.UnitState) config.UnitState {
	switch {
	case first == dropped || !catalog.Load(name).Exists():
		return ""
	case first == config.Stopped && len(catalog.WantedBy(name)) > 0:
		return ""
	case first == config.Running && desired.IsDisabled(model.FindUnit(s.To, name)):
		return ""
	}
	return first
}

// switchesOf gives the state that some changes bring each unit to, by the unit's primary name.
func switchesOf(s *desired.State, changes []policy.Change) map[string]config.UnitState {
	switches, catalog := map[string]config.UnitState{}, unit.NewCatalog(s.After)
	for _, c := range changes {
		if state := SwitchIn(c); state != "" {
			switches[catalog.Load(c.Name).Name] = state
		}
	}
	return switches
}

// SwitchIn gives the state that a change starts or stops a unit for, or "".
func SwitchIn(c policy.Change) config.UnitState {
	for state, detail := range switchDetails {
		if c.Kind == policy.KindUnit && slices.Contains(c.Details, detail) {
			return state
		}
	}
	return ""
}

// withSwitch adds the effect of a start or a stop to those of a unit's files. It counts only
// where they have none, or are mere drift, which may be left while a new state may not.
func withSwitch(effects []policy.Effect, ofSwitch policy.Effect) []policy.Effect {
	if ofSwitch == "" || slices.ContainsFunc(effects, func(e policy.Effect) bool { return e != policy.Repair }) {
		return effects
	}
	return append(effects, ofSwitch)
}
