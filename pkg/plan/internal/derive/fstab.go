package derive

import (
	"slices"

	"github.com/mcagent/mcagent/pkg/plan/internal/mounts"
)

// deriveFstab is deriveUnit for the units of the lines that differ. Comments, spacing and order make no unit differ.
func deriveFstab(c *Context) {
	old, next := mounts.ReadFstab(c.Old), mounts.ReadFstab(c.Next)
	switch names := old.Changed(next); {
	case c.Imagined && c.OwnsContents && c.Old.Exists(c.Name) != c.Next.Exists(c.Name):
		c.reboot("the host's own table is unknown")
	case !slices.Equal(old.Other, next.Other):
		c.reboot("it changes a line that only a boot reads")
	case len(names) > 0:
		c.Units.Update(names, false)
	}
}
