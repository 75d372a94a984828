package cluster

import (
	"context"
	"fmt"
	"net/http"
)

type contactKey struct{}

// WithContact has record told how each request that is made with the context has fared.
// A watch cannot tell that by itself, since client-go hides its timeouts and lost connections.
func WithContact(ctx context.Context, record func(error)) context.Context {
	return context.WithValue(ctx, contactKey{}, record)
}

// contactTransport carries out [WithContact].
type contactTransport struct{ next http.RoundTripper }

// WrappedRoundTripper lets client-go reach the connections below.
func (t contactTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t contactTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	record, wanted := request.Context().Value(contactKey{}).(func(error))
	switch {
	case !wanted || request.Context().Err() != nil:
	case err != nil:
		record(fmt.Errorf("no connection to %s: %w", request.URL.Host, err))
	// An expired watch and a request to slow down come from a server that works.
	case response.StatusCode >= http.StatusBadRequest && response.StatusCode != http.StatusGone && response.StatusCode != http.StatusTooManyRequests:
		record(fmt.Errorf("%s answers %s", request.URL.Host, response.Status))
	default:
		record(nil)
	}
	return response, err
}
