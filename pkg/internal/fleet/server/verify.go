package server

import (
	"context"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/rollout"
	"github.com/mcagent/mcagent/pkg/internal/wait"
)

// answerPollInterval is how often a call that waits for hosts looks at their answers.
const answerPollInterval = 100 * time.Millisecond

// Verify implements [wire.Service].
func (s *Server) Verify(ctx context.Context, r rollout.VerifyRequest) (report rollout.DriftReport, err error) {
	if _, err := s.authenticateOperator(ctx); err != nil {
		return report, err
	}
	var hosts []*host
	asked := rollout.Verification{}
	err = s.step(func() (err error) {
		hosts, err = s.hostsOfLocked(rollout.Request{Verb: rollout.Retry, Node: r.Node, Pool: r.Pool}) // The verb does not matter.
		for _, h := range hosts {
			h.Instructions = asked.Ask(h.node())
		}
		return err
	})
	for start := time.Now(); err == nil; err = wait.Sleep(ctx, answerPollInterval) {
		report, waiting := asked.Report(s.nodesOf(hosts), time.Since(start))
		if !waiting || time.Since(start) >= r.Timeout {
			return report, nil
		}
	}
	return report, err
}

func (s *Server) nodesOf(hosts []*host) (nodes []rollout.Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, h := range hosts {
		nodes = append(nodes, h.node())
	}
	return nodes
}
