//go:build e2e

// Package cluster tests the shipped manifests and image on two real kubelets.
package cluster

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcagent/mcagent/test/rig"
	"github.com/mcagent/mcagent/test/rig/cluster"
)

const prefix = "machineconfiguration.openshift.io/"

// gate holds a phase at which a test has shut it, and says that it was reached.
const gate = `#!/bin/sh
touch /run/reached-$1
while [ -e /run/shut-$1 ]; do sleep 0.1; done
`

const settings = `recheck: 500ms
retry: {initial: 1h, max: 1h}
blockers: [{command: [gate, wait], timeout: 5m}]
hooks: {drain: {command: [gate, drain]}, undrain: {command: [gate, finish]}}
`

const policy = `apiVersion: mcagent.io/v1
kind: Policy
metadata: {name: test}
spec:
  settle: 1s
  rules:
  - {paths: [/etc/drained], actions: [drain]}
  - {paths: [/etc/rebooted], actions: [{run: [gate, activate], lasting: true}, {do: reboot, ifRunning: kubelet.service}]}
  - paths: [/etc/gated]
    validators: [[gate, prepare]]
    actions: [drain, run: [gate, activate]]
    checks: [{command: [gate, verify], timeout: 5m}]
`

const workload = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: "` + cluster.PauseImage + `"}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}`

// site is the cluster, as one of its tests sees it.
type site struct {
	*cluster.Cluster
	t     *testing.T
	nodes []*rig.Machine
	// files is what the pool's fragment declares.
	files rig.Files
}

func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{Cluster: cluster.Start(t), t: t, files: rig.Files{}}
	// No pod can run until the nodes are started, so Helm does not wait for one.
	s.Helm(t, "install", "mcagent", cluster.Chart(t), "--create-namespace", "--set=controller.extraArgs={--settle=200ms,--lease=6s}")
	// Only the patience differs from what is shipped.
	s.kubectl("patch", "--namespace=mcagent", "daemonset/mcagent-agent", "--type=json", `--patch=[
		{"op": "add", "path": "/spec/template/spec/containers/0/args/1", "value": "`+patient+`"},
		{"op": "add", "path": "/spec/template/spec/containers/0/readinessProbe/periodSeconds", "value": 1},
		{"op": "add", "path": "/spec/updateStrategy/rollingUpdate/maxUnavailable", "value": 2}]`)
	s.nodes = s.StartNodes(2, cluster.BuildImages(t), func(m *rig.Machine) {
		m.WriteFile("/usr/local/bin/gate", gate, 0o755)
		m.WriteFile("/etc/mcagent/settings.yaml", settings, 0o644)
	})
	s.Apply(t, workload)
	s.kubectl("rollout", "status", "--namespace=mcagent", "daemonset/mcagent-agent", "deployment/mcagent-controller", "--timeout=3m")
	s.kubectl("rollout", "status", "deployment/web", "--timeout=3m")
	return s
}

// patient is a flag that changes nothing.
const patient = "--drain-timeout=10m"

// restartAgents replaces the agents' one added flag. A timeout is short only
// while a step waits for it to pass, since a busy machine can outlast it.
func (s *site) restartAgents(flag string) {
	s.t.Helper()
	s.kubectl("patch", "--namespace=mcagent", "daemonset/mcagent-agent", "--type=json",
		`--patch=[{"op": "replace", "path": "/spec/template/spec/containers/0/args/1", "value": "`+flag+`"}]`)
	s.kubectl("rollout", "status", "--namespace=mcagent", "daemonset/mcagent-agent", "--timeout=3m")
}

// step runs a part of the story, which needs those before it.
func (s *site) step(name string, run func(*site)) {
	if !s.t.Run(name, func(t *testing.T) {
		own := *s
		own.t = t
		defer own.explainFailure()
		run(&own)
	}) {
		s.t.FailNow()
	}
}

func (s *site) explainFailure() {
	if s.t.Failed() {
		s.t.Log(s.Exec("", rig.Binary(s.t), "status", "--cluster"))
		s.t.Log(s.Exec("", "kubectl", "get", "pods", "--all-namespaces", "--output=wide").Stdout)
		s.t.Log(s.Exec("", "kubectl", "logs", "--namespace=mcagent", "--selector=app.kubernetes.io/name", "--prefix", "--tail=20").Stdout)
	}
}

func (s *site) kubectl(args ...string) string {
	s.t.Helper()
	return s.Kubectl(s.t, args...)
}

func (s *site) mcagent(args ...string) string {
	s.t.Helper()
	return s.Run(s.t, "", rig.Binary(s.t), args...)
}

func machineConfig(name, role string, files rig.Files) string {
	var entries []string
	for _, path := range slices.Sorted(maps.Keys(files)) {
		entries = append(entries, fmt.Sprintf(`{path: %s, contents: {source: "data:,%s"}}`, path, url.PathEscape(files[path])))
	}
	return fmt.Sprintf(`apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata: {name: %s, labels: {%srole: %s}}
spec: {config: {ignition: {version: 3.2.0}, storage: {files: [%s]}}}`, name, prefix, role, strings.Join(entries, ", "))
}

// declare changes the fragment by one file.
func (s *site) declare(path, text string) {
	s.t.Helper()
	s.Apply(s.t, machineConfig("50-test", "worker", s.files.With(path, text)))
}

// retract takes files out of it.
func (s *site) retract(paths ...string) {
	s.t.Helper()
	for _, path := range paths {
		delete(s.files, path)
	}
	s.Apply(s.t, machineConfig("50-test", "worker", s.files))
}

// shows waits until the status has each of the parts.
func (s *site) shows(parts ...string) {
	s.t.Helper()
	s.Prints(s.t, parts, rig.Binary(s.t), "status", "--cluster")
}

// converges waits until both nodes have the fragment.
func (s *site) converges() {
	s.t.Helper()
	s.shows("All pools are up to date", "2/2")
	// A node may be done before it is back in service, and the next step needs both.
	s.Prints(s.t, []string{"True 2"}, "kubectl", "get", "mcp/worker",
		`--output=jsonpath={.status.conditions[?(@.type=="Updated")].status} {.status.readyMachineCount}`)
	for _, m := range s.nodes {
		for path, text := range s.files {
			rig.Equal(s.t, m.Name+" "+path, m.ReadFile(path), text)
		}
	}
}

// events waits until `kubectl events` has each of the parts. They are sent in the background.
func (s *site) events(filter string, parts ...string) {
	s.t.Helper()
	s.Prints(s.t, parts, "kubectl", "events", filter)
}

func (s *site) node(name string) *corev1.Node {
	s.t.Helper()
	n, err := s.CoreV1().Nodes().Get(context.Background(), name, metav1.GetOptions{})
	if err != nil {
		s.t.Fatal(err)
	}
	return n
}

func (s *site) until(name, what string, holds func(*corev1.Node) bool) {
	s.t.Helper()
	rig.Eventually(s.t, name+": "+what, func() error {
		if n := s.node(name); !holds(n) {
			return fmt.Errorf("%v", n.Annotations)
		}
		return nil
	})
}

func (s *site) cordoned() string {
	return s.kubectl("get", "nodes", "--output=jsonpath={.items[?(@.spec.unschedulable)].metadata.name}")
}

func (s *site) pods() string {
	return s.kubectl("get", "pods", "--output=jsonpath={.items[*].metadata.uid}")
}

func (s *site) boots() string { return fmt.Sprint(s.nodes[0].Boots(), s.nodes[1].Boots()) }

// first is the node whose turn comes first, and the other.
func (s *site) first() (first, second *rig.Machine) {
	if s.node("n2").CreationTimestamp.Before(&s.node("n1").CreationTimestamp) {
		return s.nodes[1], s.nodes[0]
	}
	return s.nodes[0], s.nodes[1]
}
