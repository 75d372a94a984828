package program

import (
	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/store"
)

// UnitState says that a config declares a unit running or stopped.
type UnitState struct {
	Unit  string           `json:"unit"`
	State config.UnitState `json:"state"`
	// Switched is set if the update starts or stops the unit for that.
	Switched bool `json:"switched,omitempty"`
}

// StatesOf lists the states that a config, which may be nil, declares. switches are those of its plan.
func StatesOf(c *config.Resolved, switches map[string]config.UnitState) (states []UnitState) {
	if c == nil {
		return nil
	}
	for _, u := range c.Units {
		if u.State != "" {
			states = append(states, UnitState{u.Name, u.State, switches[u.Name] == u.State})
		}
	}
	return states
}

// StatesFor gives the declared states of the config that the transaction is going to.
func (p *Program) StatesFor(t *store.Transaction) []UnitState {
	if t.Reverting {
		return p.OldStates
	}
	return p.States
}
