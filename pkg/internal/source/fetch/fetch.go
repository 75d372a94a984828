// Package fetch gets a config's remote sources over HTTP and HTTPS.
package fetch

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/wait"
)

const (
	defaultAttempts      = 5
	defaultBackoff       = 250 * time.Millisecond
	defaultStall         = time.Minute
	defaultHeaderTimeout = 10 * time.Second
	connectTimeout       = 10 * time.Second
	maxRedirects         = 10
)

// HTTP is a [config.Fetcher]. Its zero value is ready for use.
type HTTP struct {
	// Attempts bounds the tries for one source.
	Attempts int
	// Backoff is the wait before the second try. It doubles for each later one.
	Backoff time.Duration
	// Stall is how long a body may send nothing.
	Stall time.Duration
}

// transient marks a failure that another try may not meet.
type transient struct{ error }

// Fetch implements [config.Fetcher].
func (h HTTP) Fetch(ctx context.Context, req config.Request, read func(io.Reader) error) error {
	client, err := newClient(req)
	if err != nil {
		return err
	}
	defer client.CloseIdleConnections()
	if total := req.TotalTimeout; total != nil && *total > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, *total, fmt.Errorf("it took longer than ignition.timeouts.httpTotal, %s", *total))
		defer cancel()
	}
	backoff := cmp.Or(h.Backoff, defaultBackoff)
	for attempt := 1; ; attempt++ {
		err := h.try(ctx, client, req, read)
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if _, again := errors.AsType[transient](err); !again {
			return err
		}
		if attempt >= cmp.Or(h.Attempts, defaultAttempts) {
			return fmt.Errorf("%w (tried %d times)", err, attempt)
		}
		if stopped := wait.Sleep(ctx, backoff); stopped != nil {
			return fmt.Errorf("%w; the last try: %w", stopped, err)
		}
		backoff *= 2
	}
}

func (h HTTP) try(ctx context.Context, client *http.Client, req config.Request, read func(io.Reader) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	get, err := http.NewRequestWithContext(ctx, http.MethodGet, req.URL, nil)
	if err != nil {
		return errors.New("the URL is not valid")
	}
	if get.URL.Scheme != "http" && get.URL.Scheme != "https" {
		return fmt.Errorf("the scheme %q is not supported", get.URL.Scheme)
	}
	get.Header = defaultHeaders()
	for name, value := range req.Headers {
		get.Header.Set(name, value)
	}
	get.Host = cmp.Or(get.Header.Get("Host"), get.Host)
	resp, err := client.Do(get)
	if err != nil {
		return classify(err)
	}
	defer resp.Body.Close()
	if code := resp.StatusCode; code != http.StatusOK && code != http.StatusNoContent {
		err := fmt.Errorf("the server answered %d %s", code, http.StatusText(code))
		if code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout {
			return transient{err}
		}
		return err
	}
	b := &body{r: resp.Body, stall: cmp.Or(h.Stall, defaultStall), cancel: cancel}
	if err = read(b); err != nil && b.err != nil {
		return transient{b.err}
	}
	return err
}

func defaultHeaders() http.Header {
	return http.Header{
		"User-Agent": {"mcagent"},
		// A machine config server picks the spec version by this.
		"Accept": {"application/vnd.coreos.ignition+json;version=3.5.0, */*;q=0.1"},
	}
}

// classify rewords an error of the client, which quotes URLs and responses.
func classify(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w; ignition.security.tls.certificateAuthorities adds a CA", err)
	}
	if _, ok := errors.AsType[redirectError](err); ok {
		return err
	}
	if _, ok := errors.AsType[net.Error](err); !ok {
		cause, _, _ := strings.Cut(err.Error(), ` "`)
		err = errors.New(cause)
	}
	return transient{err}
}

// body remembers whether the transfer broke, and gives up on one that stalls.
type body struct {
	r      io.Reader
	stall  time.Duration
	cancel context.CancelFunc
	err    error
}

func (b *body) Read(p []byte) (int, error) {
	timer := time.AfterFunc(b.stall, b.cancel)
	n, err := b.r.Read(p)
	switch inTime := timer.Stop(); {
	case err == nil || errors.Is(err, io.EOF):
	case inTime:
		b.err = fmt.Errorf("the transfer broke off: %w", err)
	default:
		b.err = fmt.Errorf("the server sent nothing for %s", b.stall)
	}
	return n, err
}

func newClient(req config.Request) (*http.Client, error) {
	proxy := httpproxy.FromEnvironment()
	if req.HTTPProxy != "" || req.HTTPSProxy != "" {
		// As in Ignition, the proxy for http serves https too unless that has its own.
		proxy = &httpproxy.Config{HTTPProxy: req.HTTPProxy, HTTPSProxy: cmp.Or(req.HTTPSProxy, req.HTTPProxy)}
	}
	proxy.NoProxy = strings.Join(append([]string{proxy.NoProxy}, req.NoProxy...), ",")
	proxyFor := proxy.ProxyFunc()
	transport := &http.Transport{
		Proxy:                 func(r *http.Request) (*url.URL, error) { return proxyFor(r.URL) },
		DialContext:           (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout:   connectTimeout,
		ResponseHeaderTimeout: *cmp.Or(req.HeaderTimeout, new(defaultHeaderTimeout)),
		// The bytes must arrive as they are stored, or a .gz file would be unpacked.
		DisableCompression: true,
	}
	if len(req.CertificateAuthorities) > 0 {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		for i, bundle := range req.CertificateAuthorities {
			if !roots.AppendCertsFromPEM(bundle) {
				return nil, fmt.Errorf("CA bundle %d holds no valid certificate", i+1)
			}
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	}
	return &http.Client{Transport: transport, CheckRedirect: checkRedirect}, nil
}

type redirectError string

func (e redirectError) Error() string { return string(e) }

func checkRedirect(next *http.Request, via []*http.Request) error {
	switch {
	case len(via) > maxRedirects:
		return redirectError("there are too many redirects")
	case next.URL.Scheme != "https" && (next.URL.Scheme != "http" || via[len(via)-1].URL.Scheme == "https"):
		return redirectError("a redirect leads to a scheme that is less safe or not supported")
	}
	// The config's headers are for the URL that it names, and may be credentials.
	next.Header, next.Host = defaultHeaders(), ""
	return nil
}
