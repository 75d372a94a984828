package fetch

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcagent/mcagent/pkg/config"
)

// fetchFrom fetches req, whose URL is a path, from a server on loopback. It also
// returns the waits between the tries.
func fetchFrom(t *testing.T, handler http.HandlerFunc, req config.Request) (text string, waits []time.Duration, err error) {
	t.Helper()
	server := httptest.NewServer(handler)
	defer server.Close()
	req.URL = server.URL + req.URL
	fetcher := HTTP{Sleep: func(_ context.Context, d time.Duration) error {
		waits = append(waits, d)
		return nil
	}}
	err = fetcher.Fetch(t.Context(), req, func(body io.Reader) error {
		data, err := io.ReadAll(body)
		text = string(data)
		return err
	})
	return text, waits, err
}

func TestACompressedTransferGivesWhatTheConfigMeans(t *testing.T) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, "hello")
	_ = w.Close()
	handler := func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/moved":
			http.Redirect(w, r, "/stored", http.StatusFound)
		case r.URL.Path == "/negotiated" && r.Header.Get("Accept-Encoding") == "identity":
			_, _ = io.WriteString(w, "hello")
		case r.URL.Path == "/negotiated", r.URL.Path == "/brotli":
			w.Header().Set("Content-Encoding", "br")
		default:
			w.Header().Set("Content-Encoding", "gzip")
			_, _ = w.Write(packed.Bytes())
		}
	}
	for _, c := range []struct {
		req  config.Request
		want string
	}{
		{config.Request{URL: "/negotiated"}, "hello"},
		{config.Request{URL: "/stored"}, "hello"},
		{config.Request{URL: "/moved"}, "hello"},
		{config.Request{URL: "/stored", Compressed: true}, packed.String()},
		{config.Request{URL: "/archive.tar.gz?version=1"}, packed.String()},
	} {
		if got, _, err := fetchFrom(t, handler, c.req); got != c.want || err != nil {
			t.Errorf("%+v: got %q and %v, want %q", c.req, got, err, c.want)
		}
	}
	if _, _, err := fetchFrom(t, handler, config.Request{URL: "/brotli"}); err == nil || !strings.Contains(err.Error(), "with br") {
		t.Errorf("got %v for an encoding that we cannot undo", err)
	}
}

func TestABusyServerIsTriedAgainAsItAndTheConfigSay(t *testing.T) {
	for name, c := range map[string]struct {
		status, failures int
		retryAfter       string
		total            *time.Duration

		waits     int
		leastWait time.Duration
		wantError string
	}{
		"a moment":                  {status: 503, failures: 4, waits: 4},
		"too often":                 {status: 500, failures: 5, waits: 4, wantError: "tried 5 times"},
		"often, within httpTotal":   {status: 503, failures: 20, total: new(time.Hour), waits: 20},
		"Retry-After":               {status: 429, failures: 2, retryAfter: "8", waits: 2, leastWait: 8 * time.Second},
		"a long Retry-After":        {status: 503, failures: 1, retryAfter: "600", wantError: "asks to wait 10m0s"},
		"a date, within httpTotal":  {status: 503, failures: 1, retryAfter: time.Now().Add(time.Hour).UTC().Format(http.TimeFormat), total: new(2 * time.Hour), waits: 1, leastWait: 30 * time.Minute},
		"an error that is not busy": {status: 404, failures: 1, total: new(time.Hour), wantError: "404"},
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int64
			text, waits, err := fetchFrom(t, func(w http.ResponseWriter, _ *http.Request) {
				if requests.Add(1) <= int64(c.failures) {
					w.Header().Set("Retry-After", c.retryAfter)
					w.WriteHeader(c.status)
				}
				_, _ = io.WriteString(w, "hello")
			}, config.Request{TotalTimeout: c.total})
			if len(waits) != c.waits || len(waits) > 0 && slices.Min(waits) < c.leastWait {
				t.Errorf("waited %v, want %d waits of %v or more", waits, c.waits, c.leastWait)
			}
			if c.wantError == "" && (err != nil || text != "hello") || c.wantError != "" && (err == nil || !strings.Contains(err.Error(), c.wantError)) {
				t.Errorf("got %q and %v, want the error %q", text, err, c.wantError)
			}
		})
	}
}
