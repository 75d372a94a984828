//go:build e2e

package pooltest

import (
	"errors"
	"fmt"
	"regexp"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

var approveCommand = regexp.MustCompile(`mcagent approve --pool worker (\S+)`)

// awaitsApproval waits until the status asks for the approval of a render other than not, and returns its name.
func (s *site) awaitsApproval(not string, parts ...string) (render string) {
	s.t.Helper()
	rig.Eventually(s.t, "a render to wait for approval", func() error {
		text := s.shows(append(parts, "waits for approval")...)
		if match := approveCommand.FindStringSubmatch(text); match != nil && match[1] != not {
			render = match[1]
			return nil
		}
		return errors.New(text)
	})
	return render
}

func TestAnApprovalIsForOneRenderAndALaterEditMakesItVoid(t *testing.T) {
	inEachSite(t, func(t *testing.T, s *site) {
		s.setPool("requireApproval: drain")
		hosts := s.addHosts("a", "b")
		harmless := rig.Files{harmlessPath: "hello"}
		s.declareFiles(harmless)
		s.converges(harmless, hosts...)

		first, second := rig.Files{harmlessPath: "first", rebootPath: "first"}, rig.Files{harmlessPath: "second", rebootPath: "second"}
		s.declareFiles(first)
		firstRender := s.awaitsApproval("", "a reboot on a, b")
		s.run("pause", "--pool", "worker")
		rig.Contains(t, s.run("approve", "--pool", "worker"), firstRender)

		s.declareFiles(second)
		secondRender := s.awaitsApproval(firstRender)
		s.restart()
		stale := s.command("approve", "--pool", "worker", firstRender)
		rig.Equal(t, "the exit code for a render that was replaced", stale.Code, 1)
		rig.Contains(t, stale.Stderr, "is now "+secondRender)

		// The approval does not come back with its render.
		s.declareFiles(first)
		rig.Equal(t, "the render", s.awaitsApproval(secondRender), firstRender)
		s.run("unpause", "--pool", "worker")
		s.awaitsApproval("", "a reboot on a, b")
		for _, h := range hosts {
			rig.Equal(t, "the file and the drains of "+h.name, fmt.Sprint(h.file(harmlessPath), h.count(drainRequest)), "hello0")
		}

		release := hosts[0].holdAt(drainRequest)
		s.run("approve", "--pool", "worker", firstRender)
		hosts[0].reaches(drainRequest, 1)
		s.restart()
		release()
		s.converges(first, hosts...)
		rig.Equal(t, "the most hosts out of service", s.mostOutOfService(), 1)
	})
}

func TestAHostWhosePlanHasGrownWaitsForApproval(t *testing.T) {
	inEachSite(t, func(t *testing.T, s *site) {
		s.setPool("requireApproval: drain")
		hosts := s.addHosts("a", "b")
		a, b := hosts[0], hosts[1]
		const path = "/etc/app.conf"
		rule := func(action string) string {
			return "{apiVersion: mcagent.io/v1, kind: Policy, spec: {rules: [{paths: [" + path + "], actions: [" + action + "]}]}}"
		}
		a.write("/etc/mcagent/policy.d/app.yaml", rule("{run: [slow]}"))
		b.write("/etc/mcagent/policy.d/app.yaml", rule("none"))
		s.declareFiles(rig.Files{harmlessPath: "hello"})
		s.converges(rig.Files{harmlessPath: "hello"}, hosts...)

		// b has answered by the time that a begins.
		release := a.holdAt("run slow")
		files := rig.Files{harmlessPath: "hello", path: "new"}
		s.declareFiles(files)
		a.reaches("run slow", 1)
		b.write("/etc/mcagent/policy.d/app.yaml", rule("drain"))
		release()
		s.awaitsApproval("", "a drain on b")
		rig.Equal(t, "the file and the drains of b", fmt.Sprint(b.file(path), b.count(drainRequest)), "0")
		s.run("approve", "--pool", "worker")
		s.converges(files, hosts...)
	})
}
