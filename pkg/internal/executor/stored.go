package executor

import (
	"context"
	"fmt"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/blob"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

// Previous gives the newest config that the host was given, whose look-ups the
// next one keeps. It is nil if there is none. Callers must not change it.
func (e *Engine) Previous() (*config.Resolved, error) {
	s, err := e.store.Load()
	if err != nil {
		return nil, err
	}
	if t := s.Open; t != nil && !t.Reverting {
		return e.readConfig(&t.Target)
	}
	return e.readConfig(s.Current())
}

// AppliedInput is for planning the host's own generation again. It fails with ErrUnmanaged.
func (e *Engine) AppliedInput(ctx context.Context) (plan.Input, error) {
	s, err := e.store.Load()
	if err != nil {
		return plan.Input{}, err
	}
	if g := s.OnDisk(); g != nil {
		return e.ownInput(ctx, g)
	}
	return plan.Input{}, ErrUnmanaged
}

func (e *Engine) ownInput(ctx context.Context, g *store.Generation) (plan.Input, error) {
	in, err := e.input(ctx, g, nil)
	if err == nil {
		in.To = in.From
		in.Policy, err = e.readPolicy(g)
	}
	return in, err
}

func (e *Engine) readConfig(g *store.Generation) (*config.Resolved, error) {
	if g == nil {
		return nil, nil // A host may have no config.
	}
	last := &e.lastConfig
	last.Lock()
	defer last.Unlock()
	if last.digest != g.Config {
		c, err := readRecord[config.Resolved](e, "config", g, g.Config)
		if err != nil {
			return nil, err
		}
		c.Blobs = e.store.Blobs
		last.digest, last.value = g.Config, c
	}
	return last.value, nil
}

func (e *Engine) readPolicy(g *store.Generation) (*policy.Policy, error) {
	return readRecord[policy.Policy](e, "policy", g, g.Policy)
}

func (e *Engine) readProgram(t *store.Transaction) (*program, error) {
	return readRecord[program](e, "journal", &t.Target, t.Program)
}

// readRecord decodes one of a generation's blobs. what names it in an error.
func readRecord[T any](e *Engine, what string, g *store.Generation, digest string) (*T, error) {
	record := new(T)
	if err := blob.ReadJSON(e.store.Blobs, digest, record); err != nil {
		return nil, fmt.Errorf("cannot read the %s of generation %d: %w", what, g.Number, err)
	}
	return record, nil
}

// contentsOf lists the digests of all that a config declares.
func contentsOf(c *config.Resolved) []string {
	digests := make([]string, 0, len(c.Entries))
	for _, entry := range c.Entries {
		if entry.Content != nil {
			digests = append(digests, entry.Content.Digest)
		}
		for _, part := range entry.Append {
			digests = append(digests, part.Digest)
		}
	}
	return digests
}
