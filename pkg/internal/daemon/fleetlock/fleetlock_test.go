package fleetlock

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

func TestRequestsFollowTheProtocol(t *testing.T) {
	seen := make(chan string, 2)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		seen <- strings.Join([]string{r.Method, r.URL.Path, r.Header.Get("fleet-lock-protocol"), string(body)}, " ")
	}))
	defer server.Close()
	if err := (Client{URL: server.URL + "/base/", ID: "a"}).Lock(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := (Client{URL: server.URL, ID: "a", Group: "web"}).Unlock(t.Context()); err != nil {
		t.Fatal(err)
	}
	want := []string{
		`POST /base/v1/pre-reboot true {"client_params":{"id":"a","group":"default"}}`,
		`POST /v1/steady-state true {"client_params":{"id":"a","group":"web"}}`,
	}
	if got := []string{<-seen, <-seen}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnly200GrantsASlot(t *testing.T) {
	for name, c := range map[string]struct {
		status   int
		body     string
		mention  string
		unlocked bool
	}{
		"airlock is full":          {500, `{"kind":"failed_lock","value":"all taken"}`, "all taken", false},
		"fleetlock is held":        {423, `{"kind":"lock_held","value":"held by b"}`, "held by b", true},
		"proxy error":              {502, `<html>`, "502", false},
		"no content":               {204, ``, "204", false},
		"redirect to a login page": {302, ``, "302", false},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/login" {
				w.Header().Set("Location", "/login")
				w.WriteHeader(c.status)
				_, _ = io.WriteString(w, c.body)
			}
		}))
		client := Client{URL: server.URL, ID: "a"}
		if err := client.Lock(t.Context()); err == nil || !strings.Contains(err.Error(), c.mention) {
			t.Errorf("%s: Lock = %v, want an error with %q", name, err, c.mention)
		}
		if err := client.Unlock(t.Context()); (err == nil) != c.unlocked {
			t.Errorf("%s: Unlock = %v", name, err)
		}
		server.Close()
	}
}

func TestErrorHidesThePassword(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	err := Client{URL: strings.Replace(server.URL, "//", "//user:hunter2@", 1)}.Lock(t.Context())
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("Lock = %v", err)
	}
}
