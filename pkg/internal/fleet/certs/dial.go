package certs

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/mcagent/mcagent/pkg/internal/fleet/wire"
)

// Endpoint is a server, and the certificates to reach it with.
type Endpoint struct {
	// Address is HOST:PORT.
	Address string
	// TLS is nil for plain text.
	TLS *Dir
}

// Dial returns a connection that uses today's certificates, and who they name.
// In plain text that is nobody.
func (e Endpoint) Dial() (*grpc.ClientConn, Identity, error) {
	creds, id := insecure.NewCredentials(), Identity{}
	if e.TLS != nil {
		config, leaf := e.TLS.client()
		creds, id = credentials.NewTLS(config), IdentityOf(leaf)
	}
	conn, err := wire.Dial(e.Address, creds)
	return conn, id, err
}
