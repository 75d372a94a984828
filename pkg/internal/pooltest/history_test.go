//go:build e2e

package pooltest

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/internal/rollout"
	"github.com/mcagent/mcagent/test/rig"
)

func (s *site) history() []rollout.Entry {
	s.t.Helper()
	var h rollout.PoolHistory
	rig.Must(s.t, json.Unmarshal([]byte(s.run("history", "--pool", "worker", "-o", "json")), &h))
	return h.Entries
}

// completes waits until the history's last entry has this number and is complete.
func (s *site) completes(number int) (entries []rollout.Entry) {
	s.t.Helper()
	rig.Eventually(s.t, fmt.Sprintf("entry %d of the history to complete", number), func() error {
		if entries = s.history(); len(entries) != number || entries[number-1].Completed.IsZero() {
			return fmt.Errorf("it has %+v", entries)
		}
		return nil
	})
	return entries
}

// addPool declares a pool of the hosts with one role, which selects the fragments of some roles.
func (s *site) addPool(name, hostRole string, roles ...string) {
	s.t.Helper()
	s.put(name, fmt.Sprintf(`{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfigPool, metadata: {name: %s}, spec: {
  machineConfigSelector: {matchExpressions: [{key: machineconfiguration.openshift.io/role, operator: In, values: [%s]}]},
  nodeSelector: {matchLabels: {role: %s}}}}`, name, strings.Join(roles, ", "), hostRole))
}

// declareFor declares a fragment of another role than worker, or of none.
func (s *site) declareFor(role, name string, files rig.Files) {
	s.t.Helper()
	label := "machineconfiguration.openshift.io/role: " + role
	if role == "" {
		label = ""
	}
	s.put(name, strings.Replace(machineConfig(name, files.Butane()), "machineconfiguration.openshift.io/role: worker", label, 1))
}

func TestARollbackHoldsUntilTheSourceChanges(t *testing.T) {
	inEachSite(t, func(t *testing.T, s *site) {
		good := rig.Files{harmlessPath: "hello", rebootPath: "good"}
		s.declareFiles(good)
		hosts := s.addHosts("a", "b")
		s.converges(good, hosts...)
		s.completes(1)
		bad := rig.Files{harmlessPath: "hello", rebootPath: "a secret"}
		s.declareFiles(bad)
		s.converges(bad, hosts...)
		entries := s.completes(2)

		release := hosts[1].holdAt(drainRequest)
		drains := hosts[1].count(drainRequest)
		held := "is rolled back to " + entries[0].Render
		if out := s.run("rollback", "--pool", "worker"); !strings.Contains(out, held) {
			t.Fatalf("rollback printed %q", out)
		}
		hosts[1].reaches(drainRequest, drains+1)
		s.restart()
		s.addPool("other", "other", "other")
		s.declareFor("other", "other-files", rig.Files{harmlessPath: "other"})
		s.shows("rendered-other-", held)
		release()
		s.converges(good, hosts...)
		entries = s.completes(3)
		s.shows(held)
		rig.Equal(t, "the most hosts out of service", s.mostOutOfService(), 1)
		rig.Equal(t, "the render that it replaced", entries[2].InPlaceOf, entries[1].Render)

		rig.Contains(t, s.command(s.proposing(bad)...).Stderr, "pool worker stays rolled back")
		rig.Contains(t, s.command(s.proposing(rig.Files{rebootPath: "better"})...).Stderr, "this ends the rollback of pool worker")

		text, edit := s.run("history", "--pool", "worker"), "files.yaml changed (owner "
		if s.isCluster {
			edit = "machineconfig/files changed (manager kubectl"
		}
		if !strings.Contains(text, edit) || strings.Count(text, "changed file "+rebootPath) != 2 ||
			entries[2].Operator == "" || !strings.Contains(text, "by "+entries[2].Operator) || strings.Contains(text, "a secret") {
			t.Errorf("the history is\n%s", text)
		}
		t.Log(text)

		// An edit ends the rollback. That one fails, and a second rollback is the way out.
		hosts[0].onRequest(func(request string) error {
			if request == drainRequest {
				return errors.New("a pod will not go")
			}
			return nil
		})
		s.declareFiles(rig.Files{harmlessPath: "hello", rebootPath: "worse"})
		if text := s.shows("node a failed"); strings.Contains(text, "is rolled back to") {
			t.Errorf("after an edit the status is\n%s", text)
		}
		s.declare("broken", "variant: fcos\nversion: 0.0.1")
		s.shows("0.0.1")
		s.run("rollback", "--pool", "worker")
		entries = s.completes(5)
		rig.Equal(t, "the render after the failure", entries[4].Render, entries[0].Render)
		rig.Equal(t, "the node that failed", entries[3].FailedOn, "a")
		s.remove("broken")
		s.converges(good, hosts...)
		s.shows(held)
	})
}
