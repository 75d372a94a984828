//go:build e2e

package cluster

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/mcagent/mcagent/test/rig"
	"github.com/mcagent/mcagent/test/rig/cluster"
)

func (s *site) brokenRuntime() {
	s.stopsAtTheFirstNode("/etc/containerd/config.toml", "version = 2\n", "version = 2\ndisabled_plugins = [\"io.containerd.grpc.v1.cri\"]\n",
		func() {}, "does not answer on its CRI socket /run/containerd/containerd.sock")
}

// The runtime accepts this config, and the Node stays Ready. Only a new pod shows the fault.
func (s *site) brokenPodNetwork() {
	const path = "/etc/cni/net.d/10-pods.conflist"
	first, _ := s.first()
	killDuringTheProbe := func() {
		first.Await("the write", "grep -q brigde "+path)
		s.Prints(s.t, []string{first.Name}, "kubectl", "get", "pods", "--namespace=mcagent", probePods)
		s.kill("mcagent daemon")()
	}
	s.stopsAtTheFirstNode(path, `"type": "bridge"`, `"type": "brigde"`, killDuringTheProbe, "a new pod did not become ready", "brigde")
}

const probePods = "--selector=app.kubernetes.io/name=mcagent-probe"

// stopsAtTheFirstNode declares a file of the nodes with one edit, and takes it back after the rollback.
func (s *site) stopsAtTheFirstNode(path, good, bad string, meanwhile func(), cause ...string) {
	first, second := s.first()
	before, untouched := first.ReadFile(path), s.node(second.Name).Annotations[prefix+"desiredConfig"]
	s.declare(path, strings.Replace(before, good, bad, 1))
	meanwhile()
	s.until(first.Name, "the failure", func(n *corev1.Node) bool {
		return n.Annotations[prefix+"state"] == "Degraded" && !n.Spec.Unschedulable
	})
	s.Prints(s.t, append(cause, "True node "+first.Name), "kubectl", "get", "mcp/worker",
		`--output=jsonpath={range .status.conditions[?(@.type=="Degraded")]}{.status} {.message}{end}`)
	s.t.Log(s.node(first.Name).Annotations[prefix+"reason"])
	rig.Equal(s.t, "the file", first.ReadFile(path), before)
	rig.Equal(s.t, "the other node's config", s.node(second.Name).Annotations[prefix+"desiredConfig"], untouched)
	rig.Equal(s.t, "probe pods", s.kubectl("get", "pods", "--namespace=mcagent", probePods, "--output=name"), "")
	rig.Equal(s.t, "the mark for autoscalers", s.node(first.Name).Annotations["karpenter.sh/do-not-disrupt"], "")

	s.kubectl("run", "again", "--image="+cluster.PauseImage, `--overrides={"spec": {"nodeName": "`+first.Name+`"}}`)
	s.kubectl("wait", "--for=condition=Ready", "pod/again", "--timeout=3m")
	s.kubectl("delete", "pod/again", "--now")
	s.retract(path)
	s.converges()
}
