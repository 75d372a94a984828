package server

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mcagent/mcagent/pkg/internal/blob"
	"github.com/mcagent/mcagent/pkg/internal/fleet/wire"
	"github.com/mcagent/mcagent/pkg/internal/member"
)

// namedTree is a config that one host may fetch in order to plan it.
type namedTree struct {
	root  string
	walk  *wire.Walk
	blobs *blob.Store
}

// NamedBlob implements [wire.Planning].
func (s *Server) NamedBlob(ctx context.Context, r wire.NamedBlobRequest) (wire.NamedBlob, error) {
	c, err := s.authenticateHost(ctx, r.Host)
	if err != nil {
		return wire.NamedBlob{}, err
	}
	tree, err := s.namedTree(c.Name, r.Config)
	if err != nil || r.Digest == "" {
		return wire.NamedBlob{Root: tree.root}, err
	}
	if !tree.walk.Reaches(r.Digest) {
		return wire.NamedBlob{}, status.Errorf(codes.NotFound, "the config has no blob %.12q", r.Digest)
	}
	data, err := tree.blobs.Get(r.Digest)
	if err != nil {
		return wire.NamedBlob{}, status.Errorf(codes.NotFound, "the server lacks blob %.12s", r.Digest)
	}
	s.sent.blobs.Add(1)
	s.sent.bytes.Add(int64(len(data)))
	return wire.NamedBlob{Root: tree.root, Data: data}, nil
}

// namedTree returns the host's own form of a config that it has been asked to plan.
func (s *Server) namedTree(hostName, name string) (namedTree, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.state.Hosts[hostName]
	if h != nil && h.place.denied {
		return namedTree{}, errDenied(hostName)
	}
	notAsked := status.Error(codes.NotFound, "the server does not ask the host to plan it")
	if h == nil || !slices.ContainsFunc(h.Instructions.PlanRequests(), func(r member.PlanRequest) bool { return r.Config == name }) {
		return namedTree{}, notAsked
	}
	for _, p := range s.previews.running {
		if own := p.hosts[hostName]; own != nil && own.request.Config == name {
			return own.tree, nil
		}
	}
	p := s.state.Pools[h.Pool]
	if p == nil || p.Target.Name != name {
		return namedTree{}, notAsked
	}
	own := h.configFor(p.Target)
	if own.root == "" && h.Desired.Name == name && !h.valuesChanged && !h.Claimed {
		own.root = h.Desired.Root
	}
	switch walk := s.trees[own.root]; {
	case own.problem != "":
		return namedTree{}, status.Error(codes.FailedPrecondition, own.problem)
	case walk == nil:
		return namedTree{}, status.Error(codes.Unavailable, "the host's config is still being made")
	default:
		return namedTree{own.root, walk, s.blobs}, nil
	}
}
