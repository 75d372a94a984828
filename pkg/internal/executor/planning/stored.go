package planning

import (
	"context"
	"fmt"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/blob"
	"github.com/mcagent/mcagent/pkg/internal/executor/program"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

// Previous gives the newest config that the host was given, whose look-ups the
// next one keeps. It is nil if there is none. Callers must not change it.
func (pl Planner) Previous() (*config.Resolved, error) {
	s, err := pl.Store.Load()
	if err != nil {
		return nil, err
	}
	if t := s.Open; t != nil && !t.Reverting {
		return pl.readConfig(&t.Target)
	}
	return pl.readConfig(s.Current())
}

// AppliedInput is for planning the host's own generation again. A host that has none gets an empty config, and no policy.
func (pl Planner) AppliedInput(ctx context.Context) (plan.Input, error) {
	s, err := pl.Store.Load()
	if err != nil {
		return plan.Input{}, err
	}
	if g := s.OnDisk(); g != nil {
		return pl.OwnInput(ctx, g)
	}
	return pl.input(ctx, nil, &config.Resolved{Blobs: pl.Store.Blobs})
}

// OwnInput is for planning a stored generation on a host that has it.
func (pl Planner) OwnInput(ctx context.Context, g *store.Generation) (plan.Input, error) {
	in, err := pl.input(ctx, g, nil)
	if err == nil {
		in.To = in.From
		in.Policy, err = pl.readPolicy(g)
	}
	return in, err
}

func (pl Planner) readConfig(g *store.Generation) (*config.Resolved, error) {
	if g == nil {
		return nil, nil // A host may have no config.
	}
	last := pl.Cache
	last.mu.Lock()
	defer last.mu.Unlock()
	if last.digest != g.Config {
		c, err := readRecord[config.Resolved](pl, "config", g, g.Config)
		if err != nil {
			return nil, err
		}
		c.Blobs = pl.Store.Blobs
		last.digest, last.value = g.Config, c
	}
	return last.value, nil
}

func (pl Planner) readPolicy(g *store.Generation) (*policy.Policy, error) {
	return readRecord[policy.Policy](pl, "policy", g, g.Policy)
}

// ReadProgram gives what a transaction does.
func (pl Planner) ReadProgram(t *store.Transaction) (*program.Program, error) {
	return readRecord[program.Program](pl, "journal", &t.Target, t.Program)
}

// readRecord decodes one of a generation's blobs. what names it in an error.
func readRecord[T any](pl Planner, what string, g *store.Generation, digest string) (*T, error) {
	record := new(T)
	if err := blob.ReadJSON(pl.Store.Blobs, digest, record); err != nil {
		return nil, fmt.Errorf("cannot read the %s of generation %d: %w", what, g.Number, err)
	}
	return record, nil
}

// ContentsOf lists the digests of all that a config declares.
func ContentsOf(c *config.Resolved) []string {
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

// LedgerOf gives the paths that a generation owns. With no generation it is empty.
func (pl Planner) LedgerOf(g *store.Generation) (*plan.Ledger, error) {
	if g == nil {
		return &plan.Ledger{}, nil
	}
	return readRecord[plan.Ledger](pl, "list of owned paths", g, g.Ledger)
}

// HeldBy lists the digests that a generation keeps: its contents, and the originals.
func HeldBy(c *config.Resolved, ledger plan.Ledger) []string {
	digests := ContentsOf(c)
	for _, original := range ledger.Contents() {
		digests = append(digests, original.Digest)
	}
	return digests
}
