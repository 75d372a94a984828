package cluster

import (
	"context"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcagent/mcagent/test/rig"
)

// writeKubeconfig gives a directory with the files "config" and "ca.crt" for a server.
func writeKubeconfig(t *testing.T, server *httptest.Server) string {
	t.Helper()
	dir := t.TempDir()
	rig.Must(t, os.WriteFile(dir+"/ca.crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	rig.Must(t, os.WriteFile(dir+"/config", fmt.Appendf(nil, `{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
		"clusters": [{"name": "c", "cluster": {"server": %q, "certificate-authority": "ca.crt"}}]}`, server.URL), 0o600))
	return dir
}

func TestEachProbeOpensANewConnectionWithTodaysCertificates(t *testing.T) {
	peers := make(chan string, 9)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		peers <- r.RemoteAddr
		serveNode(w, r)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	dir := writeKubeconfig(t, server)

	client, err := Connect(dir+"/config", "")
	rig.Must(t, err)
	_, err = client.Node(t.Context(), "n1")
	rig.Must(t, err)
	rig.Must(t, Probe(t.Context(), dir+"/config", "", "n1"))
	rig.Must(t, Probe(t.Context(), dir+"/config", "", "n1"))
	rig.Equal(t, "the connections", len(map[string]bool{<-peers: true, <-peers: true, <-peers: true}), 3)

	rig.Must(t, os.WriteFile(dir+"/ca.crt", []byte("no certificate"), 0o600))
	rig.Contains(t, fmt.Sprint(Probe(t.Context(), dir+"/config", "", "n1")), "cannot connect")
}

func TestAProbeFailsWhileAnOldConnectionStillWorks(t *testing.T) {
	// A firewall that rejects closes each new connection, and one that drops leaves it unanswered.
	for name, firewall := range map[string]func(*testing.T, net.Conn){
		"rejected": func(_ *testing.T, conn net.Conn) { _ = conn.Close() },
		"dropped":  func(t *testing.T, conn net.Conn) { t.Cleanup(func() { _ = conn.Close() }) },
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewUnstartedServer(http.HandlerFunc(serveNode))
			listener := &filteredListener{Listener: server.Listener, block: func(conn net.Conn) { firewall(t, conn) }}
			server.Listener, server.EnableHTTP2 = listener, true
			server.StartTLS()
			defer server.Close()
			kubeconfig := writeKubeconfig(t, server) + "/config"
			client, err := Connect(kubeconfig, "")
			rig.Must(t, err)
			_, err = client.Node(t.Context(), "n1")
			rig.Must(t, err)

			listener.closed.Store(true)
			ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
			defer cancel()
			if Probe(ctx, kubeconfig, "", "n1") == nil {
				t.Error("the probe passed the firewall")
			}
			_, err = client.Node(t.Context(), "n1")
			rig.Must(t, err)

			listener.closed.Store(false)
			rig.Must(t, Probe(t.Context(), kubeconfig, "", "n1"))
		})
	}
}

func TestAProbeFailsIfTheServerRefusesTheAgent(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	defer server.Close()
	rig.Contains(t, fmt.Sprint(Probe(t.Context(), writeKubeconfig(t, server)+"/config", "", "n1")), "credentials")
}

func serveNode(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Node"}`)
}

// filteredListener hands new connections to block while it is closed.
type filteredListener struct {
	net.Listener
	closed atomic.Bool
	block  func(net.Conn)
}

func (l *filteredListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || !l.closed.Load() {
			return conn, err
		}
		l.block(conn)
	}
}
