package server

import (
	"context"
	"errors"
	"io"
	"strconv"
	"sync"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/klog/v2"

	"github.com/mcagent/mcagent/pkg/internal/display"
	"github.com/mcagent/mcagent/pkg/internal/fleet/wire"
	"github.com/mcagent/mcagent/pkg/internal/notify"
)

const (
	maxTypes      = 8
	maxNameLength = 512

	// A response holds a stream's share of sendBudget, within these bounds. Large
	// ones spare the host fsyncs; small ones spare us memory when all fetch at once.
	sendBudget  = 32 << 20
	minResponse = 16 << 10
	maxResponse = 512 << 10
)

type deltaStream = discovery.AggregatedDiscoveryService_DeltaAggregatedResourcesServer

// ads is the xDS service. It has only the incremental form.
type ads struct {
	discovery.UnimplementedAggregatedDiscoveryServiceServer
	server *Server
}

// stream is one host's delta stream. Requests only edit what it is subscribed to,
// and never wait for a response to go out, so two full buffers cannot deadlock.
type stream struct {
	server *Server
	client client
	wake   notify.Signal
	end    context.CancelCauseFunc

	mu            sync.Mutex
	subscriptions []*subscription
	nonce         uint64
	// fetching is set while the stream counts in Server.fetching.
	fetching bool
}

// subscription is a stream's state for one type of resource.
type subscription struct {
	typeURL string
	// sent maps each subscribed name to what the client knows of it.
	sent map[string]sentVersion
	// lastNonce is that of the last response, and lastVersion the version of the
	// last resource in it. lastNonce is empty until there has been one.
	lastNonce, lastVersion string
}

// sentVersion is what a client was told of one resource. It is zero until the name has been answered.
type sentVersion struct {
	answered bool
	// version is empty for a resource that does not exist.
	version string
}

func (a ads) DeltaAggregatedResources(rpc deltaStream) error {
	first, err := rpc.Recv()
	if err != nil {
		return ignoreEOF(err)
	}
	c, err := a.server.authenticateHost(rpc.Context(), first.GetNode().GetId())
	if err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(rpc.Context())
	defer end(nil)
	if !c.expires.IsZero() {
		var stop context.CancelFunc
		ctx, stop = context.WithDeadlineCause(ctx, c.expires, status.Error(codes.Unauthenticated, "the host's certificate has expired"))
		defer stop()
	}
	st := &stream{server: a.server, client: c, wake: notify.New(), end: end}
	if err := a.server.attach(st); err != nil {
		return err
	}
	defer a.server.detach(st)
	go func() {
		end(st.receive(rpc, first))
		st.mu.Lock()
		defer st.mu.Unlock()
		st.setFetchingLocked(false)
	}()
	return st.send(ctx, rpc)
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (st *stream) receive(rpc deltaStream, request *discovery.DeltaDiscoveryRequest) (err error) {
	for ; err == nil; request, err = rpc.Recv() {
		if err := st.handle(request); err != nil {
			return err
		}
		st.wake.Notify()
	}
	return err
}

func (st *stream) send(ctx context.Context, rpc deltaStream) error {
	for {
		select {
		case <-st.wake:
		case <-ctx.Done():
		}
		// A client that has only closed its side must still get its answers.
		cause := context.Cause(ctx)
		if ignoreEOF(cause) != nil {
			return cause
		}
		for response := st.next(); response != nil; response = st.next() {
			if err := rpc.Send(response); err != nil {
				return err
			}
		}
		if cause != nil {
			return nil
		}
	}
}

func (st *stream) handle(r *discovery.DeltaDiscoveryRequest) error {
	st.mu.Lock()
	defer st.mu.Unlock()
	t, first, err := st.subscriptionLocked(r.GetTypeUrl())
	if err != nil {
		return err
	}
	// Only the first request of a type says what the client holds.
	var held map[string]string
	if first {
		held = r.GetInitialResourceVersions()
	}
	if err := t.edit(r, held); err != nil {
		return err
	}

	var reason string
	if r.GetErrorDetail() != nil {
		reason = "the host refused it: " + display.Shorten(r.GetErrorDetail().GetMessage())
	}
	switch nonce := r.GetResponseNonce(); t.typeURL {
	case wire.ManifestType:
		if first {
			st.server.updateHost(st, func(h *host) { h.onSubscribe(held[st.client.Name]) })
		} else if nonce != "" && nonce == t.lastNonce {
			st.server.sent.countRefusal(reason)
			st.server.updateHost(st, func(h *host) { h.onAck(t.lastVersion, reason) })
		}
	case wire.InstructionsType:
		if first {
			st.server.updateHost(st, func(h *host) { h.readsInstructions = true })
		}
	case wire.BlobType:
		st.setFetchingLocked(len(t.sent) > 0)
		// Blobs never change, so an answer to an earlier response is not stale.
		if nonce != "" {
			st.server.blobsAnswered(st, reason)
		}
	}
	return nil
}

func (st *stream) subscriptionLocked(typeURL string) (t *subscription, isNew bool, err error) {
	for _, t := range st.subscriptions {
		if t.typeURL == typeURL {
			return t, false, nil
		}
	}
	if typeURL == "" || len(typeURL) > maxNameLength {
		return nil, false, status.Error(codes.InvalidArgument, "a request needs a type_url")
	}
	if len(st.subscriptions) == maxTypes {
		return nil, false, status.Errorf(codes.ResourceExhausted, "a stream may use %d types", maxTypes)
	}
	t = &subscription{typeURL: typeURL}
	st.subscriptions = append(st.subscriptions, t)
	return t, true, nil
}

// edit applies a request's subscriptions, whatever its nonce.
func (t *subscription) edit(r *discovery.DeltaDiscoveryRequest, held map[string]string) error {
	for _, name := range r.GetResourceNamesUnsubscribe() {
		delete(t.sent, name)
	}
	if len(t.sent) == 0 {
		t.sent = map[string]sentVersion{} // a map never shrinks, and most streams are idle
	}
	for _, name := range r.GetResourceNamesSubscribe() {
		if len(name) > maxNameLength {
			return status.Errorf(codes.InvalidArgument, "a resource's name may have %d bytes", maxNameLength)
		}
		t.sent[name] = sentVersion{answered: held[name] != "", version: held[name]}
		if len(t.sent) > wire.MaxSubscriptions {
			return status.Errorf(codes.ResourceExhausted, "a stream may subscribe to %d names at a time", wire.MaxSubscriptions)
		}
	}
	return nil
}

func (st *stream) setFetchingLocked(fetching bool) {
	st.server.fetching.Add(int64(oneIf(fetching) - oneIf(st.fetching)))
	st.fetching = fetching
}

// next returns the next response to send, or nil if the client is up to date.
func (st *stream) next() *discovery.DeltaDiscoveryResponse {
	st.mu.Lock()
	defer st.mu.Unlock()
	o := st.server.offerTo(st)
	for _, t := range st.subscriptions {
		r := st.collect(t, o)
		// The first request is answered even if nothing is new, so the client knows that.
		if len(r.Resources)+len(r.RemovedResources) == 0 && t.lastNonce != "" {
			continue
		}
		st.nonce++
		r.Nonce = strconv.FormatUint(st.nonce, 10)
		t.lastNonce, t.lastVersion = r.Nonce, ""
		if n := len(r.Resources); n > 0 {
			t.lastVersion = r.Resources[n-1].GetVersion()
		}
		return r
	}
	return nil
}

// collect takes one response's worth of what differs from what the client was told.
func (st *stream) collect(t *subscription, o offer) *discovery.DeltaDiscoveryResponse {
	r := &discovery.DeltaDiscoveryResponse{TypeUrl: t.typeURL}
	room := min(max(sendBudget/max(int(st.server.fetching.Load()), 1), minResponse), maxResponse)
	for name, was := range t.sent {
		now := sentVersion{answered: true, version: st.versionOf(t.typeURL, name, o)}
		if now == was {
			continue
		}
		if resource := st.resource(t.typeURL, name, now.version, o); resource != nil {
			r.Resources = append(r.Resources, resource)
			room -= len(resource.GetResource().GetValue())
		} else {
			r.RemovedResources, now.version = append(r.RemovedResources, name), ""
		}
		t.sent[name] = now
		if room -= len(name); room <= 0 {
			break
		}
	}
	return r
}

// versionOf is empty both for what does not exist and for what is another
// host's, so that a host cannot tell the two apart.
func (st *stream) versionOf(typeURL, name string, o offer) string {
	switch {
	case typeURL == wire.ManifestType && name == st.client.Name && o.manifest.Generation > 0:
		return o.manifest.Version()
	case typeURL == wire.InstructionsType && name == st.client.Name:
		return o.instructionsVersion
	case typeURL == wire.BlobType && o.tree != nil && o.tree.Reaches(name) && st.server.blobs.Has(name):
		return wire.BlobVersion
	}
	return ""
}

func (st *stream) resource(typeURL, name, version string, o offer) *discovery.Resource {
	if version == "" {
		return nil
	}
	var data []byte
	switch typeURL {
	case wire.InstructionsType:
		data = []byte(o.instructions)
	case wire.ManifestType:
		data = o.manifest.Marshal()
		st.server.sent.manifests.Add(1)
	default:
		var err error
		if data, err = st.server.blobs.Get(name); err != nil {
			klog.ErrorS(err, "Cannot send a blob", "host", st.client.Name)
			st.server.reread.Notify() // rendering again puts it back
			return nil
		}
		st.server.sent.blobs.Add(1)
	}
	st.server.sent.bytes.Add(int64(len(data)))
	return &discovery.Resource{Name: name, Version: version, Resource: wire.Wrap(typeURL, data)}
}
