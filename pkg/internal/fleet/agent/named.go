package agent

import (
	"cmp"
	"context"
	"fmt"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/daemon"
	"github.com/mcagent/mcagent/pkg/internal/fleet/wire"
)

// LoadNamed gives a config that the host is asked to plan. What the cache lacks is fetched when
// it is read, until ctx ends, and is never stored. So a plan neither fills the cache nor prunes it.
func (c *Client) LoadNamed(ctx context.Context, name string) (daemon.Content, error) {
	conn, identity, err := c.opts.Server.Dial()
	if err != nil {
		return daemon.Content{}, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	ask := func(digest string) (wire.NamedBlob, error) {
		b, err := wire.GetNamedBlob(ctx, conn, wire.NamedBlobRequest{Host: cmp.Or(identity.Name, c.opts.Name), Config: name, Digest: digest})
		if err != nil {
			err = fmt.Errorf("cannot fetch config %s: %w", name, wire.Plain(err))
		}
		return b, err
	}
	top, err := ask("")
	if err != nil {
		return daemon.Content{}, err
	}
	bundle, err := wire.Assemble(fetchingStore{c.opts.Cache, ask}, top.Root)
	return contentOf(bundle), err
}

// fetchingStore asks the server for each blob that the cache lacks.
type fetchingStore struct {
	wire.Store
	ask func(digest string) (wire.NamedBlob, error)
}

func (s fetchingStore) Get(digest string) ([]byte, error) {
	if s.Has(digest) {
		if data, err := s.Store.Get(digest); err == nil {
			return data, nil
		}
	}
	b, err := s.ask(digest)
	if err == nil && config.ContentOf(b.Data).Digest != digest {
		return nil, fmt.Errorf("blob %.12s does not match its digest", digest)
	}
	return b.Data, err
}

func contentOf(bundle wire.Bundle) daemon.Content {
	content := daemon.Content{Resolved: bundle.Config}
	if len(bundle.Policies) > 0 {
		content.Policies = []config.Document{{File: "the server's policies", Data: bundle.Policies}}
	}
	return content
}
