package settings

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

// ErrTooDisruptive is wrapped by the error for a plan that is over MaxDisruption.
var ErrTooDisruptive = errors.New("over maxDisruption")

func (s *Settings) maxDisruption() (limit policy.Disruption, err error) {
	err = limit.UnmarshalText([]byte(cmp.Or(s.MaxDisruption, policy.DisruptionReboot.String())))
	return limit, err
}

// CheckDisruption refuses a plan that is over MaxDisruption. The restart of mcagent
// itself does not count, or else no config could change a low limit again.
func (s *Settings) CheckDisruption(p *plan.Plan) error {
	limit, err := s.maxDisruption()
	if needs := p.DisruptionOfOthers(); err == nil && needs > limit {
		return fmt.Errorf("cannot apply a plan that needs %s, which is %w %s: raise the limit in %s, or change the config or its rules; `mcagent plan` shows the causes",
			needs, ErrTooDisruptive, limit, Path)
	}
	return err
}

// Limit reads a host's settings, and gives their CheckDisruption. If they cannot be
// read and seem to hold a limit, only a plan that disrupts nothing passes.
func Limit(h *host.Host) func(*plan.Plan) error {
	s, err := Load(h)
	if err == nil {
		return s.CheckDisruption
	}
	text, _ := h.ReadFile(Path)
	limited := bytes.Contains(bytes.ToLower(text), []byte("disruption"))
	return func(p *plan.Plan) error {
		if limited && p.DisruptionOfOthers() > policy.DisruptionNone {
			return fmt.Errorf("cannot tell whether maxDisruption allows this plan: %w", err)
		}
		return nil
	}
}
