package plan

import (
	"errors"
	"fmt"

	"github.com/mcagent/mcagent/pkg/config"
)

// checkSupported refuses what a config can say and the planner cannot yet do.
func checkSupported(c *config.Resolved) error {
	unsupported := func(what string) error { return fmt.Errorf("cannot plan %s: this release does not support it", what) }
	if c == nil {
		return nil
	}
	var errs []error
	for _, e := range c.Entries {
		if e.Notify != nil {
			errs = append(errs, unsupported("the notify of "+e.Path))
		}
	}
	for _, u := range c.Units {
		if u.State != "" {
			errs = append(errs, unsupported("the state of "+u.Name))
		}
	}
	return errors.Join(errs...)
}
