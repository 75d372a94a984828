package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/mcagent/mcagent/pkg/config"
)

// Released describes a path that is no longer ours.
type Released struct {
	// Path is as the config spells it, and Real has no link in its parents.
	Path string `json:"path"`
	Real string `json:"-"`
	// Unit is set for a link that was ours because the config enables, disables or unmasks that unit.
	Unit string `json:"unit,omitempty"`
	// Original is the saved file or link that now never comes back, if there is one.
	Original Node `json:"-"`
}

// Release gives up a path of the config c. name is the path as an operator gave it, and
// file its real path. While later configs have the same entry for it, they leave it alone.
func (l *Ledger) Release(c *config.Resolved, name, file string) (Released, error) {
	for _, claimed := range slices.Sorted(maps.Keys(l.Paths)) {
		if l.Paths[claimed].Name == name {
			file = claimed
		}
	}
	claim, owned := l.Paths[file]
	out := Released{Path: cmp.Or(claim.Name, file), Real: file, Unit: claim.Unit}
	if !owned && FindEntry(c, name) != nil {
		out.Path = name
	}
	declared := FindEntry(c, out.Path) != nil
	if !declared && (!owned || claim.Parent) {
		return out, fmt.Errorf("cannot release %s: the host's config has no entry for that very path; `mcagent explain` lists those that it has", name)
	}
	if claim.Original.Type == Symlink || claim.Original.Type == File && !claim.Shared {
		out.Original = claim.Original
	}
	delete(l.Paths, file)
	delete(l.Absent, file)
	if declared {
		if l.Released == nil {
			l.Released = map[string]bool{}
		}
		l.Released[out.Path] = true
	}
	return out, nil
}
