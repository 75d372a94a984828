package planning

import (
	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/store"
)

// SourceInterim counts the interim configs of a source that numbers its targets itself,
// so that none of that source's numbers is used for other contents.
const SourceInterim = "interim"

// Interim gives a target for a config that has only a part of what the proposal's has.
func (p *Proposal) Interim(c *config.Resolved) Target {
	t := p.Target
	t.Config, t.PartOf = c, store.Whole{Source: p.Source, Mark: store.Mark{Number: t.Generation, Digest: p.digest}}
	if t.Generation != 0 {
		t.Source, t.Generation = SourceInterim, 0
	}
	return t
}

// lastOf returns the newest generation of a source that the host has had, whole or in part.
func lastOf(s *store.State, source string) (last store.Mark, known bool) {
	last, known = s.Sources[source]
	for _, g := range s.History {
		if whole := g.PartOf; whole.Source == source && whole.Number > last.Number {
			last, known = whole.Mark, true
		}
	}
	return last, known
}
