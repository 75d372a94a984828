package server

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/klog/v2"

	"github.com/mcagent/mcagent/pkg/internal/fleet/wire"
)

// Steer implements [wire.Service].
func (s *Server) Steer(ctx context.Context, o wire.Order) (wire.Outcome, error) {
	out := wire.Outcome{Hosts: []string{}}
	operator, err := s.authenticateOperator(ctx)
	if err != nil {
		return out, err
	}
	err = s.step(func() error { return s.obeyLocked(o, &out) })
	if err == nil {
		klog.InfoS("Operator gave an order", "operator", operator.Name, "verb", o.Verb, "host", o.Host, "pool", o.Pool, "changed", len(out.Hosts))
	}
	return out, err
}

func (s *Server) obeyLocked(o wire.Order, out *wire.Outcome) error {
	hosts, err := s.subjectsLocked(o)
	if err != nil {
		return err
	}
	var change func(*host) bool
	p := s.state.Pools[o.Pool]
	switch o.Verb {
	case wire.Retry:
		change = (*host).wantRetry
		if slices.ContainsFunc(hosts, func(h *host) bool { return h.Ahead != nil }) {
			out.Note = "a host that is ahead of the server needs 'mcagent resync', not a retry"
		} else if slices.ContainsFunc(hosts, func(h *host) bool { return h.Failed && h.Paused }) {
			out.Note = "a host that is paused tries again only after 'mcagent unpause'"
		}
	case wire.Skip:
		change = func(h *host) bool { return (p == nil || h.failed()) && set(&h.Skipped, true) }
	case wire.Pause:
		if p != nil {
			p.Paused = true
			return nil
		}
		change = func(h *host) bool { return set(&h.Paused, true) }
	case wire.Unpause:
		if p != nil {
			if p.Paused = false; p.rules(o.Pool).Paused {
				out.Note = fmt.Sprintf("pool %s stays paused, since its file says paused: true", o.Pool)
			}
			return nil
		}
		change = func(h *host) bool {
			unskipped := set(&h.Skipped, false)
			return set(&h.Paused, false) || unskipped
		}
	case wire.Resync:
		change = func(h *host) bool { return h.resync(s.state.Pools[h.Pool], time.Now()) }
	case wire.Forget:
		if o.Host == "" || hosts[0].stream != nil {
			return status.Error(codes.FailedPrecondition, "only one host that is not connected can be forgotten")
		}
		change = (*host).forget
	default:
		return status.Errorf(codes.InvalidArgument, "this server does not know the order %.20q", o.Verb)
	}
	for _, h := range hosts {
		if change(h) {
			out.Hosts = append(out.Hosts, h.name)
		}
	}
	return nil
}

// subjectsLocked returns the hosts that an order is about, sorted by name.
func (s *Server) subjectsLocked(o wire.Order) ([]*host, error) {
	switch {
	case o.Host != "" && o.Pool != "", o.Host == "" && o.Pool == "" && o.Verb != wire.Resync:
		return nil, status.Error(codes.InvalidArgument, "name either a host or a pool")
	case o.Pool != "" && s.state.Pools[o.Pool] == nil:
		return nil, status.Errorf(codes.NotFound, "there is no pool %.64q; the pools are %q", o.Pool, slices.Sorted(maps.Keys(s.state.Pools)))
	}
	var hosts []*host
	for _, name := range slices.Sorted(maps.Keys(s.state.Hosts)) {
		if h := s.state.Hosts[name]; !h.Forgotten && (o.Host == "" || o.Host == name) && (o.Pool == "" || o.Pool == h.Pool) {
			hosts = append(hosts, h)
		}
	}
	if o.Host != "" && len(hosts) == 0 {
		return nil, status.Errorf(codes.NotFound, "the server knows no host %.64q", o.Host)
	}
	return hosts, nil
}

// set reports whether it changed the flag.
func set(flag *bool, to bool) bool {
	changed := *flag != to
	*flag = to
	return changed
}
