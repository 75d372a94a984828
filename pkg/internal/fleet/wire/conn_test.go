package wire

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"
)

// lossyConn drops all that passes once it is cut, and does not pass its closing on.
type lossyConn struct {
	net.Conn
	cut *atomic.Bool
}

func (c lossyConn) Write(p []byte) (int, error) {
	if c.cut.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c lossyConn) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); err != nil || !c.cut.Load() {
			return n, err
		}
	}
}

// Close only ends the reads on this side.
func (c lossyConn) Close() error { return c.SetReadDeadline(time.Now()) }

// This runs real gRPC on a fake clock.
func TestAnIdleLinkLastsAndASilentOneIsNoticed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hostGaveUp, serverGaveUp := make(chan time.Time, 1), make(chan time.Time, 1)
		server := grpc.NewServer(append(ServerKeepalive(), grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			<-stream.Context().Done()
			serverGaveUp <- time.Now()
			return nil
		}))...)
		defer server.Stop()
		listener := bufconn.Listen(1 << 16)
		go func() { _ = server.Serve(listener) }()

		var cut atomic.Bool
		conn, err := Dial("server", insecure.NewCredentials(), grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			conn, err := listener.Dial()
			return lossyConn{conn, &cut}, err
		}))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		stream, err := conn.NewStream(t.Context(), &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, "/test/Hold")
		if err != nil {
			t.Fatal(err)
		}
		go func() {
			_ = stream.RecvMsg(nil)
			hostGaveUp <- time.Now()
		}()

		time.Sleep(3*time.Hour + time.Second)
		if len(hostGaveUp)+len(serverGaveUp) > 0 {
			t.Fatal("a link that was only idle was given up")
		}
		cut.Store(true)
		start := time.Now()
		if d := (<-hostGaveUp).Sub(start); d > time.Minute {
			t.Errorf("the host took %s", d)
		}
		if d := (<-serverGaveUp).Sub(start); d > 90*time.Second {
			t.Errorf("the server took %s", d)
		}
	})
}
