//go:build e2e

package pooltest

import (
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

func TestARolloutKeepsItsBudgetThroughARestart(t *testing.T) {
	inEachSite(t, func(t *testing.T, s *site) {
		hosts := s.addHosts("a", "b", "c")
		first := rig.Files{harmlessPath: "hello"}
		s.declareFiles(first)
		s.converges(first, hosts...)

		release := hosts[1].holdAt(drainRequest)
		second := rig.Files{harmlessPath: "hello", rebootPath: "new"}
		s.declareFiles(second)
		hosts[1].reaches(drainRequest, 1)
		s.restart()
		s.shows("node b is updating")
		release()
		s.converges(second, hosts...)
		for _, h := range hosts {
			rig.Equal(t, "the reboots of "+h.name, h.count(rebootRequest), 1)
		}
		rig.Equal(t, "the most hosts out of service", s.mostOutOfService(), 1)
	})
}
