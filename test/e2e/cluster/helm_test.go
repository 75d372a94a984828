//go:build e2e

package cluster

import (
	"fmt"
	"strings"

	"github.com/mcagent/mcagent/test/rig"
	"github.com/mcagent/mcagent/test/rig/cluster"
)

// holdDrain begins an update that drains, and returns once the first node waits, cordoned, for a pod that never finishes.
func (s *site) holdDrain(text string) (first *rig.Machine) {
	s.t.Helper()
	first, _ = s.first()
	s.Apply(s.t, `apiVersion: v1
kind: Pod
metadata: {name: busy, annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}}
spec: {nodeName: `+first.Name+`, containers: [{name: busy, image: "`+cluster.PauseImage+`"}]}`)
	s.kubectl("wait", "--for=condition=Ready", "pod/busy", "--timeout=3m")
	s.declare("/etc/drained", text)
	s.shows("waiting for pod default/busy")
	rig.Equal(s.t, "cordons", s.cordoned(), first.Name)
	return first
}

// hosts describes what an upgrade or an uninstall must leave as it is.
func (s *site) hosts() string {
	described := s.boots()
	for _, m := range s.nodes {
		described += fmt.Sprint(m.Exec("cat", "/etc/motd", "/etc/drained", "/etc/mcagent/settings.yaml").Stdout)
	}
	return described
}

func (s *site) agentPods() []string {
	return strings.Fields(s.kubectl("get", "pods", "--namespace=mcagent", "--selector=app.kubernetes.io/name=mcagent-agent", "--output=name"))
}

func (s *site) upgrade() {
	s.holdDrain("before the upgrade")
	hosts, old := s.hosts(), s.agentPods()
	// The story has patched the DaemonSet, and Helm must be told to take those fields back.
	s.Helm(s.t, "upgrade", "mcagent", cluster.Chart(s.t), "--force-conflicts", "--reuse-values",
		"--set=agent.resources.requests.memory=50Mi,pools.worker.drain.timeout=20m")
	s.kubectl("rollout", "status", "--namespace=mcagent", "daemonset/mcagent-agent", "--timeout=3m")
	for _, pod := range s.agentPods() {
		rig.Equal(s.t, "an old agent is left", pod == old[0] || pod == old[1], false)
	}
	s.shows("waiting for pod default/busy")
	rig.Equal(s.t, "the hosts", s.hosts(), hosts)
	rig.Equal(s.t, "the pool's new value", s.kubectl("get", "mcp/worker", "--output=jsonpath={.spec.drain.timeout}"), "20m")

	s.kubectl("delete", "pod/busy")
	s.converges()
	rig.Equal(s.t, "cordons", s.cordoned(), "")
}

func (s *site) uninstall() {
	s.holdDrain("never written")
	hosts := s.hosts()
	s.Helm(s.t, "uninstall", "mcagent", "--wait")
	rig.Equal(s.t, "the hosts", s.hosts(), hosts)
	rig.Equal(s.t, "cordons", s.cordoned(), "")
	for _, m := range s.nodes {
		m.Sh(`test -z "$(find /etc/systemd -name 'mcagent*')"; test ! -e /var/lib/mcagent/guard`)
		for _, part := range []string{"config", "mcagent", "scale-down"} {
			rig.Equal(s.t, "an annotation with "+part, strings.Contains(fmt.Sprint(s.node(m.Name).Annotations), part), false)
		}
	}
	rig.Equal(s.t, "what is left of the release", s.kubectl("get", "--namespace=mcagent", "daemonsets,deployments,jobs,mcp", "--output=name"), "")
	// These fail if the uninstall has deleted either.
	s.kubectl("delete", "machineconfig/50-test", "pod/busy")
	s.kubectl("delete", "crds", "--all")
	s.kubectl("wait", "--namespace=mcagent", "--for=delete", "pods", "--selector=app.kubernetes.io/name", "--timeout=3m")
}
