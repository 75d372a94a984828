package agent

import (
	"fmt"
	"slices"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"github.com/mcagent/mcagent/pkg/internal/fleet/wire"
	"github.com/mcagent/mcagent/pkg/internal/member"
)

// Instructions returns the last that the server gave.
func (c *Client) Instructions() member.Instructions {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.instructions
}

// handleInstructions stores new instructions. An error ends the connection, since
// a manifest must not be acted on without the instructions that came before it.
func (s *session) handleInstructions(r *discovery.DeltaDiscoveryResponse, answer *discovery.DeltaDiscoveryRequest) error {
	held := s.Instructions()
	given, err := s.readInstructions(r, held)
	differs := !member.Equal(given, held)
	if err == nil && differs {
		err = s.opts.Cache.SetInstructions(given)
	}
	if err != nil {
		err = fmt.Errorf("cannot take the server's instructions: %w", err)
		s.refuse(answer, err)
		return err
	}
	s.send(answer)
	if differs {
		s.mu.Lock()
		s.instructions = given
		s.mu.Unlock()
		s.changed()
	}
	return nil
}

// readInstructions returns the instructions to hold after a response.
func (s *session) readInstructions(r *discovery.DeltaDiscoveryResponse, held member.Instructions) (member.Instructions, error) {
	if slices.Contains(r.GetRemovedResources(), s.name) {
		return member.Instructions{}, nil
	}
	for _, resource := range r.GetResources() {
		if resource.GetName() == s.name {
			data, err := wire.Unwrap(wire.InstructionsType, resource.GetResource())
			if err != nil {
				return held, err
			}
			return member.Decode[member.Instructions](data)
		}
	}
	return held, nil
}
