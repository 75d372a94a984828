package diff

import (
	"cmp"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/policy"
)

// NotifyOf gives the actions that the files of a change ask for, and reports whether each of
// them asks. A file that the new config no longer has asks what the old one said.
func (d *Delta) NotifyOf(c policy.Change) (steps []policy.Step, all bool) {
	names := []string{c.Name}
	if c.Kind == policy.KindUnit {
		names = nil
		for _, file := range c.Paths {
			names = append(names, cmp.Or(d.Ledger.Paths[file].Name, d.input.Facts.Ledger.Paths[file].Name, file))
		}
	}
	all = true
	for _, name := range names {
		e := model.FindEntry(d.input.To, name)
		if e == nil || e.Type != config.File {
			e = model.FindEntry(d.input.From, name)
		}
		if e == nil || e.Notify == nil {
			all = false
			continue
		}
		steps = append(steps, e.Notify...)
	}
	return steps, all
}
