package server

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/klog/v2"

	"github.com/mcagent/mcagent/pkg/internal/fleet/wire"
)

// attach makes st its host's one stream. An older one is ended: it most likely
// broke in a reboot or a partition, and we have not noticed yet.
func (s *Server) attach(st *stream) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := st.client.Name
	if s.state.Inventory.denies(name) {
		return errDenied(name)
	}
	h := s.state.Hosts[name]
	if h == nil {
		// The host stays hidden until it subscribes to its manifest.
		h = &host{name: name, FirstSeen: time.Now(), Forgotten: true}
		s.state.Hosts[name] = h
		s.placeLocked(h)
	}
	if h.stream != nil {
		h.stream.end(status.Errorf(codes.Aborted, "%s has connected again, from %s", name, st.client.address))
	}
	h.stream, h.subscribed, h.readsInstructions = st, false, false
	klog.V(1).InfoS("Host connected", "host", name, "address", st.client.address)
	return nil
}

func (s *Server) detach(st *stream) {
	s.updateHost(st, func(h *host) {
		h.stream, h.subscribed, h.LastSeen = nil, false, time.Now()
		klog.V(1).InfoS("Host disconnected", "host", h.name)
	})
}

// updateHost changes the host of a stream, unless a newer stream has replaced it.
func (s *Server) updateHost(st *stream, apply func(*host)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if h := s.state.Hosts[st.client.Name]; h.stream == st {
		s.updateHostLocked(h, apply)
	}
}

func (s *Server) updateHostLocked(h *host, apply func(*host)) {
	failed, forgotten := h.failed(), h.Forgotten
	apply(h)
	s.notePreviewsLocked(h)
	// Save a failure or a new host at once, since each holds the rollout up after a
	// restart too. Hosts repeat everything else when they reconnect.
	if h.failed() != failed || h.Forgotten != forgotten {
		s.mustSave = true
	}
	if h.failed() && !failed {
		klog.InfoS("Host halts its pool's rollout", "host", h.name, "pool", h.Pool, "reason", h.status().Error)
	}
	s.unsaved = true
	s.wake.Notify()
}

func (s *Server) blobsAnswered(st *stream, reason string) {
	s.sent.countRefusal(reason)
	if reason != "" {
		klog.InfoS("Cannot deliver a blob", "host", st.client.Name, "reason", reason)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.Hosts[st.client.Name].blobRefusal = reason
}

func (s *Server) offerTo(st *stream) offer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state.Hosts[st.client.Name].offer
}

// Report implements [wire.Service].
func (s *Server) Report(ctx context.Context, r wire.Report) (none struct{}, err error) {
	c, err := s.authenticateHost(ctx, r.Host)
	if err != nil {
		return none, err
	}
	switch r.State {
	case wire.Applied, wire.Working, wire.Waiting, wire.Failed:
	default:
		return none, status.Errorf(codes.InvalidArgument, "a host cannot report the state %.20q", r.State)
	}
	r = r.Clipped()
	r.Host = ""

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state.Inventory.denies(c.Name) {
		return none, errDenied(c.Name)
	}
	h := s.state.Hosts[c.Name]
	// A report that was held up on an old connection must not undo a later one.
	if h == nil || !h.subscribed || h.stream.client.address != c.address {
		return none, status.Error(codes.FailedPrecondition, "a report needs a subscription to the manifest on the same connection")
	}
	if r.State == wire.Applied && r.Applied != h.Report.Applied {
		klog.InfoS("Host applied a generation", "host", h.name, "generation", r.Applied)
	}
	s.updateHostLocked(h, func(h *host) { h.onReport(r, time.Now()) })
	return none, nil
}
