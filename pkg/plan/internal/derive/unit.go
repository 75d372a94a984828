package derive

import (
	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/policy"
)

// deriveUnit acts on the units that a change bears on, and reboots for those that matter only at boot.
func deriveUnit(c *Context) { updateUnits(c, false) }

// deriveService is deriveUnit for units that the rule knows may restart at any time.
func deriveService(c *Context) { updateUnits(c, true) }

func updateUnits(c *Context, anytime bool) {
	var names []string
	if c.Kind == policy.KindUnit {
		names = append(names, c.Name)
	}
	for _, file := range append([]string{c.Name}, c.Paths...) {
		if name, role := unit.OfPath(file); role != unit.NoRole {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		c.reboot("it belongs to no one unit")
		return
	}
	c.Units.Update(names, anytime)
}
