package registry

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"
)

func TestTheLookUpUsesTheRegistrysOwnCertificates(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") }))
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	host := strings.TrimPrefix(server.URL, "https://")
	private, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	cert := &fstest.MapFile{Data: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})}
	key := &fstest.MapFile{Data: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})}
	own, docker, other := "etc/containers/certs.d/"+host, "etc/docker/certs.d/"+host, "etc/containers/certs.d/other.example"

	for name, c := range map[string]struct {
		files fstest.MapFS
		want  string
	}{
		"its own":            {fstest.MapFS{own + "/ca.crt": cert, own + "/a.cert": cert, own + "/a.key": key}, "/os@sha256:"},
		"Docker's":           {fstest.MapFS{docker + "/ca.crt": cert, docker + "/a.cert": cert, docker + "/a.key": key}, "/os@sha256:"},
		"another registry's": {fstest.MapFS{other + "/ca.crt": cert}, "unknown authority"},
		"a missing key":      {fstest.MapFS{own + "/ca.crt": cert, own + "/a.cert": cert}, "a.key"},
	} {
		got, err := Secrets{
			Read: func(file string) ([]byte, error) { return c.files.ReadFile(file[1:]) },
			List: func(dir string) ([]fs.DirEntry, error) { return c.files.ReadDir(dir[1:]) },
		}.Pin(t.Context(), host+"/os:stable")
		if !strings.Contains(fmt.Sprint(got, err), c.want) {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}
