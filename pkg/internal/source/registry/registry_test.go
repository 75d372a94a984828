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

func TestADigestNeedsNoRegistry(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	repository, digest := strings.TrimPrefix(server.URL, "http://")+"/os", fmt.Sprintf("@sha256:%x", sha256.Sum256(nil))
	for _, tag := range []string{"", ":stable"} {
		if got, err := (Secrets{}).Pin(t.Context(), repository+tag+digest); got != repository+digest {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestTheKeysOfAPullSecret(t *testing.T) {
	for _, c := range []struct {
		repository, key string
		want            bool
	}{
		{"docker.io/team/os", "https://index.docker.io/v1/", true},
		{"registry.example/os", "http://registry.example/v2/", true},
		{"registry.example/team/os", "registry.example/team", true},
		{"registry.example/os", "registry.example/team", false},
		{"registry.example/os", "registry.example:5000", false},
	} {
		// An empty entry marks a credential helper, and is passed over.
		secrets := Secrets{Files: []string{"a"}, Read: func(string) ([]byte, error) {
			return fmt.Appendf(nil, `{"auths": {%q: {}, %q: {"auth": "YTpi"}}}`, c.repository, c.key), nil
		}}
		auth, err := secrets.lookUp(c.repository)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := auth.Authorization(); (got.Password == "b") != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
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
