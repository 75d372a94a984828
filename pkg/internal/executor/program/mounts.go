package program

import (
	"slices"

	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
)

// Mounts has the writes below the mount points that an update changes. Each belongs
// to one file system, so it may run only while that one is in place.
type Mounts struct {
	Points []plan.Mount `json:"points,omitempty"`
	// Old takes our files off the file systems that are in place before the update.
	Old plan.Work `json:"old,omitzero"`
	// New puts them on those in place afterwards. It is nil until these were first seen.
	New *plan.Work `json:"new,omitempty"`
}

// SplitWork parts a plan's work into what lies below its mount points, and the rest.
func SplitWork(p *plan.Plan) (Mounts, plan.Work) {
	if len(p.Mounts) == 0 {
		return Mounts{}, p.Work
	}
	m := Mounts{Points: p.Mounts}
	rest := host.Only(p.Work, func(path string) bool { return !m.Holds(path) })
	m.Old, rest.OS = host.Only(p.Work, m.Holds), p.Work.OS
	return m, rest
}

// Holds reports whether a real path is at or below one of the points.
func (m Mounts) Holds(path string) bool { return len(plan.BelowMounts(m.Points, path)) > 0 }

// HasPaths reports whether the new config declares anything below the points.
func (m Mounts) HasPaths() bool {
	return slices.ContainsFunc(m.Points, func(point plan.Mount) bool { return len(point.Paths) > 0 })
}

// WithFiles gives the points below which something is written.
func (m Mounts) WithFiles() []plan.Mount {
	return slices.DeleteFunc(slices.Clone(m.Points), func(point plan.Mount) bool {
		return len(point.Paths) == 0 && host.Only(m.Old, Mounts{Points: []plan.Mount{point}}.Holds).Empty()
	})
}

// Leaving is what to write before the mounts change, in the direction that the transaction is going in.
func (m Mounts) Leaving(t *store.Transaction) plan.Work {
	switch {
	case !t.Reverting:
		return m.Old
	case m.New == nil:
		return plan.Work{}
	}
	return m.New.Reverse()
}

// Arriving is what to write once they have changed.
func (m Mounts) Arriving(t *store.Transaction) plan.Work {
	switch {
	case t.Reverting:
		return m.Old.Reverse()
	case m.New == nil:
		return plan.Work{}
	}
	return *m.New
}

// InPlace reports whether a point has the file system that the transaction arrives at,
// or else the one that it leaves. mounted says whether anything is mounted there.
func InPlace(m plan.Mount, t *store.Transaction, arriving, mounted bool) bool {
	switch {
	case m.Before != m.After:
		return mounted == m.After == (arriving != t.Reverting)
	case arriving:
		// Only a boot replaces one file system with another.
		return t.Booted || t.Reverting && !t.Activated
	}
	return t.Boots == 0
}
