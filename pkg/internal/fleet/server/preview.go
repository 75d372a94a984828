package server

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/klog/v2"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/blob"
	"github.com/mcagent/mcagent/pkg/internal/fleet/wire"
	"github.com/mcagent/mcagent/pkg/internal/member"
	"github.com/mcagent/mcagent/pkg/internal/notify"
	"github.com/mcagent/mcagent/pkg/internal/rollout"
	"github.com/mcagent/mcagent/pkg/internal/rollout/preview"
)

const (
	// previewsDir is in the state directory, and holds the blobs of each running preview.
	previewsDir = "previews"
	// reconnectTime is how long after the server's start a host may still be in its back-off.
	reconnectTime = 75 * time.Second
)

// previews is what the server knows of them. None outlives its call, or the process.
type previews struct {
	// resolve is a copy of the server's options, which the reader of the directory changes.
	resolve   config.ResolveOptions
	startedAt time.Time
	// stopping is closed when the server begins to stop.
	stopping <-chan struct{}
	// running is guarded by Server.mu.
	running []*runningPreview
}

// runningPreview is guarded by Server.mu from when it is among the running ones.
type runningPreview struct {
	id        string
	blobs     *blob.Store
	hosts     map[string]*previewHost
	unmanaged []rollout.Unmanaged
	warnings  []string
	// awaited has the hosts whose answers are still to come, and done tells that there are none.
	awaited map[string]bool
	done    notify.Signal
}

// previewHost is one host's part in a preview. Its request is zero if its config could not be made.
type previewHost struct {
	place   placement
	request member.PlanRequest
	tree    namedTree
	answer  *member.PlanAnswer
}

// openPreviews removes what a server that was killed has left of its previews.
func (s *Server) openPreviews() error {
	s.previews = previews{resolve: s.opts.Resolve, startedAt: time.Now()}
	s.askForPreviewsLocked()
	return os.RemoveAll(filepath.Join(s.opts.StateDir, previewsDir))
}

// Preview implements [wire.Planning].
func (s *Server) Preview(ctx context.Context, receive func() (wire.Proposal, error)) (result preview.Result, err error) {
	operator, err := s.authenticateOperator(ctx)
	if err != nil {
		return result, err
	}
	proposal, err := receive()
	if err != nil {
		return result, err
	}
	p := &runningPreview{id: rand.String(preview.IDLength), hosts: map[string]*previewHost{}, awaited: map[string]bool{}, done: notify.New()}
	p.blobs = &blob.Store{Dir: filepath.Join(s.opts.StateDir, previewsDir, p.id)}
	defer s.endPreview(p)
	if err = os.MkdirAll(p.blobs.Dir, 0o700); err == nil {
		err = s.placeProposed(proposal, p)
	}
	if err == nil {
		err = s.renderProposed(ctx, proposal, p)
	}
	if err != nil {
		return result, status.Error(codes.InvalidArgument, err.Error())
	}
	if err := s.step(func() error { return s.beginPreviewLocked(p) }); err != nil {
		return result, err
	}
	klog.InfoS("Began a preview", "operator", operator.Name, "preview", p.id, "hosts", len(p.hosts))
	return s.awaitPreview(ctx, p, time.Now().Add(proposal.Timeout))
}

func (s *Server) beginPreviewLocked(p *runningPreview) error {
	if len(s.previews.running) >= preview.MaxAtOnce {
		return status.Errorf(codes.ResourceExhausted, "%d previews are running; try again when one has ended", len(s.previews.running))
	}
	s.previews.running = append(s.previews.running, p)
	s.askForPreviewsLocked()
	return nil
}

func (s *Server) endPreview(p *runningPreview) {
	_ = s.step(func() error { // A failure to save is logged, shown and tried again.
		s.previews.running = slices.DeleteFunc(s.previews.running, func(other *runningPreview) bool { return other == p })
		s.askForPreviewsLocked()
		return nil
	})
	_ = p.blobs.Close() // Nothing in it is needed again.
	if err := os.RemoveAll(p.blobs.Dir); err != nil {
		klog.ErrorS(err, "The blobs of a preview stay until the server next starts")
	}
}

// askForPreviewsLocked gives each host the requests of the running previews, and no others.
func (s *Server) askForPreviewsLocked() {
	for name, h := range s.state.Hosts {
		h.Instructions.Previews = nil
		for _, p := range s.previews.running {
			if own := p.hosts[name]; own != nil && own.request.ID != "" {
				h.Instructions.Previews = append(h.Instructions.Previews, own.request)
			}
		}
	}
}

// awaitPreview returns once no answer is to come, or at the deadline.
func (s *Server) awaitPreview(ctx context.Context, p *runningPreview, deadline time.Time) (preview.Result, error) {
	for {
		hosts, complete := s.reviewPreview(p)
		select {
		case <-s.previews.stopping:
			// The hosts that have just been cut off are not the preview's result.
			return preview.Result{}, status.Error(codes.Unavailable, "the server is stopping")
		default:
		}
		if complete || !time.Now().Before(deadline) {
			return preview.Collect(hosts, p.unmanaged, p.warnings), nil
		}
		wake := deadline
		if at := s.previews.startedAt.Add(reconnectTime); time.Now().Before(at) {
			wake = rollout.Earlier(wake, at)
		}
		if err := p.done.Wait(ctx, wake); err != nil {
			return preview.Result{}, err
		}
	}
}

func (s *Server) reviewPreview(p *runningPreview) (hosts []preview.Host, complete bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name := range p.hosts {
		hosts = append(hosts, s.noteHostLocked(p, s.state.Hosts[name]))
	}
	return hosts, len(p.awaited) == 0
}

// notePreviewsLocked must follow each change of a host's report or connection.
func (s *Server) notePreviewsLocked(h *host) {
	for _, p := range s.previews.running {
		if p.hosts[h.name] == nil {
			continue
		}
		if s.noteHostLocked(p, h); len(p.awaited) == 0 {
			p.done.Notify()
		}
	}
}

// noteHostLocked keeps the host's answer, and works out whether to wait for one.
func (s *Server) noteHostLocked(p *runningPreview, h *host) preview.Host {
	own := p.hosts[h.name]
	if answer, ok := h.Report.Feedback.Answer(p.id); ok && own.request.ID != "" {
		own.answer = &answer
	}
	out, awaited := preview.Host{Name: h.name, Pool: own.place.pool, Answer: own.answer, Silence: preview.TimedOut}, true
	switch started := s.previews.startedAt; {
	case out.Answered():
		awaited = false
	case !h.subscribed:
		out.Silence, awaited = "it is not connected", h.LastSeen.Before(started) && time.Since(started) < reconnectTime
	case !h.readsInstructions:
		out.Silence, awaited = "its agent is of a release that has no previews", false
	}
	if delete(p.awaited, h.name); awaited {
		p.awaited[h.name] = true
	}
	return out
}
