package agent

import (
	"context"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mcagent/mcagent/pkg/internal/fleet/certs"
	"github.com/mcagent/mcagent/pkg/internal/fleet/wire"
)

// Probe finds out whether a server would take a new connection from this host. The
// name counts only in plain text.
//
// A second stream would end the host's first, so it sends a report instead. Each release
// of the server checks who is calling, and then refuses a report that has no stream.
func Probe(ctx context.Context, server certs.Endpoint, name string) error {
	conn, _, err := server.Dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := wire.SendReport(ctx, conn, wire.Report{Host: name, State: wire.Working}); err != nil && status.Code(err) != codes.FailedPrecondition {
		return fmt.Errorf("cannot connect to the server at %s: %w", server.Address, wire.Plain(err))
	}
	return nil
}
