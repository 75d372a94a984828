package cluster

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

func TestEachProbeOpensANewConnectionWithTodaysCertificates(t *testing.T) {
	peers := make(chan string, 9)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		peers <- r.RemoteAddr
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Node"}`)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	dir := t.TempDir()
	rig.Must(t, os.WriteFile(dir+"/ca.crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	rig.Must(t, os.WriteFile(dir+"/config", fmt.Appendf(nil, `{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
		"clusters": [{"name": "c", "cluster": {"server": %q, "certificate-authority": "ca.crt"}}]}`, server.URL), 0o600))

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
