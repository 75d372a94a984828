package config

import (
	"context"
	"io"
	"time"
)

// Fetcher gets remote sources.
type Fetcher interface {
	// Fetch calls read with the body at req.URL, and returns its error. If the
	// transfer breaks, it may call read again with the body from its start. Its
	// own errors do not quote the URL, which may hold credentials.
	Fetch(ctx context.Context, req Request, read func(body io.Reader) error) error
}

// Request is a remote source, with the settings of the config's ignition section.
type Request struct {
	URL     string
	Headers map[string]string
	// Compressed says that the config unpacks the body itself.
	Compressed bool
	// CertificateAuthorities has PEM bundles to trust beside the system's.
	CertificateAuthorities [][]byte
	// HTTPProxy, HTTPSProxy and NoProxy replace the environment's if either proxy is set.
	HTTPProxy, HTTPSProxy string
	NoProxy               []string
	// HeaderTimeout bounds the wait for one response's headers, and TotalTimeout
	// the fetch with its retries. Nil leaves it to the Fetcher; zero is no limit.
	HeaderTimeout, TotalTimeout *time.Duration
}

// Pins records what was looked up, so that it need not be again. It may hold
// secrets. The keys are of no use to a caller.
type Pins struct {
	Files map[string]Content `json:"files,omitempty"`
	// Documents has included configs and CA bundles whole.
	Documents map[string][]byte `json:"documents,omitempty"`
	Images    map[string]string `json:"images,omitempty"`
}
