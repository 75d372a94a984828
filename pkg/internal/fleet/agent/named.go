package agent

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/daemon"
	"github.com/mcagent/mcagent/pkg/internal/fleet/wire"
	"github.com/mcagent/mcagent/pkg/internal/wait"
)

// LoadNamed gives a config that the host is asked to plan. What the cache lacks is fetched when
// it is read, until ctx ends, and is never stored. So a plan neither fills the cache nor prunes it.
func (c *Client) LoadNamed(ctx context.Context, name string) (daemon.Content, error) {
	ask := func(digest string) (wire.NamedBlob, error) { return c.namedBlob(ctx, name, digest) }
	top, err := ask("")
	if err != nil {
		return daemon.Content{}, err
	}
	bundle, err := wire.Assemble(fetchingStore{c.opts.Cache, ask}, top.Root)
	return contentOf(bundle), err
}

// connection is that of a session, with the name that the host has on it.
type connection struct {
	*grpc.ClientConn
	host string
}

// namedBlob asks over the session's connection, which spares the server a handshake with
// each host at once. It waits for a server that is away, until ctx ends.
func (c *Client) namedBlob(ctx context.Context, name, digest string) (b wire.NamedBlob, err error) {
	for {
		err = status.Error(codes.Unavailable, "there is no connection to the server")
		if conn := c.connection.Load(); conn != nil {
			if b, err = wire.GetNamedBlob(ctx, conn, wire.NamedBlobRequest{Host: conn.host, Config: name, Digest: digest}); err == nil {
				return b, nil
			}
		}
		// A connection that its session has closed gives Canceled.
		if code := status.Code(err); code != codes.Unavailable && code != codes.Canceled || wait.Sleep(ctx, time.Second) != nil {
			return b, fmt.Errorf("cannot fetch config %s: %w", name, wire.Plain(err))
		}
	}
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
