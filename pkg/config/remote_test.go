package config_test

import (
	"context"
	"crypto/sha512"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/source/fetch"
)

func online(previous *config.Resolved) config.ResolveOptions {
	return config.ResolveOptions{Previous: previous, Fetcher: fetch.HTTP{Sleep: func(context.Context, time.Duration) error { return nil }}}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func fetched(t *testing.T, o config.ResolveOptions, text string) (*config.Resolved, error) {
	t.Helper()
	return tryResolve(t, config.LoadOptions{}, o, text)
}

func remoteFile(settings, url, more string) string {
	return fmt.Sprintf(`{"ignition": {"version": "3.4.0"%s}, "storage": {"files": [{"path": "/etc/a", "contents": {"source": %q%s}}]}}`, settings, url, more)
}

func TestARemoteFileIsPinnedUntilItsEntryChanges(t *testing.T) {
	var requests atomic.Int32
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, requests.Add(1)) })
	file := remoteFile("", url, "")
	equal(t, len(resolve(t, file).Unknown), 1)

	first := get(fetched(t, online(nil), file))(t)
	again := get(fetched(t, online(first), file))(t)
	equal(t, text(t, again, "/etc/a"), "1")
	equal(t, text(t, get(fetched(t, online(again), remoteFile("", url+"/other", "")))(t), "/etc/a"), "2")
	refresh := online(again)
	refresh.Refresh = true
	equal(t, text(t, get(fetched(t, refresh, file))(t), "/etc/a"), "3")
}

func TestHeadersHashesAndRetries(t *testing.T) {
	var requests atomic.Int32
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch n := requests.Add(1); {
		case r.Header.Get("Token") != "SECRET":
			w.WriteHeader(http.StatusForbidden)
		case n < 3 || r.URL.Path == "/down":
			w.WriteHeader(http.StatusBadGateway)
		default:
			fmt.Fprint(w, gzipped("a"))
		}
	})
	with := func(hashed string) string {
		return fmt.Sprintf(`, "compression": "gzip", "httpHeaders": [{"name": "Token", "value": "SECRET"}],
			"verification": {"hash": "sha512-%x"}`, sha512.Sum512([]byte(hashed)))
	}
	equal(t, text(t, get(fetched(t, online(nil), remoteFile("", url, with("a"))))(t), "/etc/a"), "a")

	for _, c := range []struct {
		file, want string
		requests   int32
	}{
		{remoteFile("", url, with("b")), "hash", 1},
		{remoteFile("", url+"?token=SECRET", ""), "403", 1},
		{remoteFile("", url+"/down", with("a")), "502", 5},
	} {
		before := requests.Load()
		_, err := fetched(t, online(nil), c.file)
		wantError(t, err, c.want)
		equal(t, strings.Contains(err.Error(), "SECRET"), false)
		equal(t, requests.Load()-before, c.requests)
	}
}

func TestAuthoritiesProxyAndTimeout(t *testing.T) {
	secure := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "secure") }))
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	_, err := fetched(t, online(nil), remoteFile("", secure.URL, ""))
	wantError(t, err, "certificate")
	bundle := dataURL(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
	trust := `, "security": {"tls": {"certificateAuthorities": [{"source": "` + bundle + `"}]}}`
	equal(t, text(t, get(fetched(t, online(nil), remoteFile(trust, secure.URL, "")))(t), "/etc/a"), "secure")

	proxy := `, "proxy": {"httpProxy": "` + serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host) }) + `"}`
	equal(t, text(t, get(fetched(t, online(nil), remoteFile(proxy, "http://origin.invalid/a", "")))(t), "/etc/a"), "origin.invalid")

	silent := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	_, err = fetched(t, online(nil), remoteFile(`, "timeouts": {"httpTotal": 1}`, silent, ""))
	wantError(t, err, "httpTotal")
}

func TestIncludedConfigs(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/loop" {
			fmt.Fprint(w, including("http://"+r.Host+"/loop"))
		} else {
			fmt.Fprint(w, oneFile(`"contents": {"source": "data:,included"}`))
		}
	})
	parent := func(how string) string {
		return `{"ignition": {"version": "3.4.0", "config": {` + how + `}}, "storage": {"files": [{"path": "/etc/a", "mode": 384}, {"path": "/b"}]}}`
	}
	r := get(fetched(t, online(nil), parent(`"merge": [{"source": "`+url+`"}]`)))(t)
	equal(t, fmt.Sprintf("%d %s %o", len(r.Entries), text(t, r, "/etc/a"), *entry(t, r, "/etc/a").Mode), "2 included 600")
	equal(t, len(get(fetched(t, online(nil), parent(`"replace": {"source": "`+url+`"}`)))(t).Entries), 1)
	_, err := fetched(t, online(nil), including(url+"/loop"))
	wantError(t, err, "loop")
}
