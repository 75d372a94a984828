package agent

import (
	"strings"
	"testing"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/fleet/wire"
	"github.com/mcagent/mcagent/test/rig"
)

// recorder stands in for the stream, so that a test can say what our own server never would.
type recorder struct {
	discovery.AggregatedDiscoveryService_DeltaAggregatedResourcesClient
	sent []*discovery.DeltaDiscoveryRequest
}

func (r *recorder) Send(request *discovery.DeltaDiscoveryRequest) error {
	r.sent = append(r.sent, request)
	return nil
}

// connect opens a session of h1 on the cache in dir.
func connect(t *testing.T, dir string) (*session, *recorder) {
	t.Helper()
	cache, err := OpenCache(dir, "")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cache.Close() })
	r := new(recorder)
	s := &session{Client: New(Options{Cache: cache}), name: "h1", stream: r, asked: map[string]bool{}}
	s.subscribe()
	return s, r
}

func response(typeURL, nonce, name string, data []byte) *discovery.DeltaDiscoveryResponse {
	return &discovery.DeltaDiscoveryResponse{TypeUrl: typeURL, Nonce: nonce, Resources: []*discovery.Resource{{Name: name, Resource: wire.Wrap(typeURL, data)}}}
}

var root = config.ContentOf([]byte("root")).Digest

func manifest(host string) wire.Manifest {
	return wire.Manifest{FormatVersion: wire.FormatVersion, Host: host, Generation: 1, Root: root}
}

func TestEachResponseIsAnsweredWithItsNonceAndABadBlobIsRefused(t *testing.T) {
	dir := t.TempDir()
	s, r := connect(t, dir)
	rig.Equal(t, "the manifest's error", s.handle(response(wire.ManifestType, "a", "h1", manifest("h1").Marshal())), nil)
	if s.handle(response(wire.BlobType, "b", root, []byte("other"))) == nil || s.opts.Cache.Has(root) {
		t.Error("a blob with the wrong bytes was taken")
	}
	var got []string
	for _, q := range r.sent {
		got = append(got, strings.Join([]string{
			q.GetNode().GetId(), q.GetResponseNonce(), strings.Join(q.GetResourceNamesSubscribe(), ","), q.GetErrorDetail().GetMessage(),
		}, "|"))
	}
	rig.Equal(t, "node, nonce, names and error of each request", strings.Join(got, "\n"),
		"h1||h1|\n||h1|\n|a||\n||"+root+"|\n|b||blob "+root[:12]+" does not match its digest")

	_, r = connect(t, dir)
	rig.Equal(t, "what the next connection says that it holds", r.sent[1].GetInitialResourceVersions()["h1"], manifest("h1").Version())
}

func TestWhatWasNotAskedForIsPassedOver(t *testing.T) {
	s, r := connect(t, t.TempDir())
	for _, unasked := range []*discovery.DeltaDiscoveryResponse{
		response(wire.ManifestType, "a", "h2", manifest("h2").Marshal()), response(wire.BlobType, "b", root, []byte("root")),
	} {
		rig.Equal(t, "the error", s.handle(unasked), nil)
		answer := r.sent[len(r.sent)-1]
		rig.Equal(t, "the answer", answer.GetResponseNonce()+answer.GetErrorDetail().GetMessage(), unasked.GetNonce())
	}
	rig.Equal(t, "the view", s.View(), View{})
	rig.Equal(t, "the blob is stored", s.opts.Cache.Has(root), false)

	rig.Equal(t, "the error", s.handle(response(wire.ManifestType, "c", "h1", manifest("h2").Marshal())), nil)
	rig.Contains(t, r.sent[len(r.sent)-1].GetErrorDetail().GetMessage(), "for h2, not for h1")
}
