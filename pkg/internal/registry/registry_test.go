package registry

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestATagIsPinnedWithThePullSecret(t *testing.T) {
	const manifest = `{"schemaVersion": 2}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user+":"+password != "a:b" {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
		} else if r.URL.Path == "/v2/team/os/manifests/stable" {
			fmt.Fprint(w, manifest)
		}
	}))
	defer server.Close()
	host := strings.TrimPrefix(server.URL, "http://")
	secrets := Secrets{Files: []string{"missing", "found"}, Read: func(name string) ([]byte, error) {
		if name == "missing" {
			return nil, fs.ErrNotExist
		}
		return fmt.Appendf(nil, `{"auths": {%q: {"auth": "eDp5"}, "%[1]s/team": {"auth": "YTpi"}}}`, host), nil
	}}

	got, err := secrets.Pin(t.Context(), host+"/team/os:stable")
	if want := fmt.Sprintf("%s/team/os@sha256:%x", host, sha256.Sum256([]byte(manifest))); got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	if _, err := (Secrets{}).Pin(t.Context(), host+"/team/os:stable"); err == nil {
		t.Error("it was pinned with no secret")
	}
}

func TestAnOSTreeRefIsNoImage(t *testing.T) {
	for ref, want := range map[string]bool{
		"registry.example/os:1": true, "localhost/os": true, "mirror:5000/os": true,
		"os/v2": false, "fedora:fedora/x86_64/coreos/stable": false, "example.org:os/v2": false,
	} {
		if IsImage(ref) != want {
			t.Errorf("IsImage(%q) is not %t", ref, want)
		}
	}
}
