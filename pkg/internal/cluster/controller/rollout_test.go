//go:build e2e

package controller_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
	"github.com/mcagent/mcagent/pkg/internal/cluster/controller"
	"github.com/mcagent/mcagent/test/rig"
)

func TestSlotsNewNodesAndAFormerLeader(t *testing.T) {
	p := newPool(t, "")
	p.work = func(node string) {
		if node == "a" {
			<-t.Context().Done()
		}
	}
	p.join("a")
	p.join("b")
	stale := p.node("b")
	p.declare("one")
	p.shows("node/a", "{.metadata.annotations}", cluster.Working)

	// A new node needs no slot.
	p.join("new", func(n *corev1.Node) {
		n.Spec.Taints = []corev1.Taint{{Key: cluster.StartupTaint, Effect: corev1.TaintEffectNoSchedule}}
	})
	p.reach(1, "1")
	rig.Eventually(t, "the taint to be lifted", func() error {
		if cluster.IsJoining(p.node("new")) {
			return errors.New("it is not")
		}
		return nil
	})
	rig.Equal(t, "what b was given", len(p.node("b").Annotations), 0)

	// A node that is deleted in mid-update frees its slot.
	p.Kubectl(t, "delete", "node/a")
	p.reach(2, "1")

	_, err := p.client("mcagent-controller", "", &p.controllerRequests).Apply(t.Context(), cluster.Assign(stale, "older", time.Now()))
	rig.Equal(t, "a write from an old read is refused", apierrors.IsConflict(err), true)
}

func TestACanarySoaksAndThenZonesGoInTurn(t *testing.T) {
	p := newPool(t, "maxUnavailable: 5, canary: {count: 1, soak: 1h}")
	var order []string
	p.work = func(node string) {
		p.mu.Lock()
		defer p.mu.Unlock()
		order = append(order, node)
	}
	// The Windows node has no agent, and would hold the rollout for ever.
	p.register("windows", label(corev1.LabelOSStable, "windows"), label(corev1.LabelTopologyZone, "a"))
	p.join("none")
	p.join("b1", label(corev1.LabelTopologyZone, "b"))
	for _, name := range []string{"a1", "a2", "a3"} {
		p.join(name, label(corev1.LabelTopologyZone, "a"), label("node-role.kubernetes.io/control-plane", ""))
	}
	p.shows("mcp/worker", "{.status.machineCount}", "5")
	p.declare("one")
	p.shows("mcp/worker", condition(cluster.PoolUpdated), "Soaking")
	p.reach(1, "1")

	// From here only the passing of time moves the controller.
	done := cluster.Condition(p.node("a1"), cluster.NodeCondition).LastTransitionTime.Time
	soak := time.Since(done).Truncate(time.Second) + 2*time.Second
	p.Kubectl(t, "patch", "mcp/worker", "--type=merge", fmt.Sprintf(`--patch={"spec": {"canary": {"soak": %q}}}`, soak))
	p.reach(5, "1")
	next, err := time.Parse(time.RFC3339Nano, p.node("a2").Annotations[cluster.AssignedAt])
	rig.Must(t, err)
	rig.Equal(t, "the soak was cut short", next.Before(done.Add(soak)), false)
	p.shows("mcp/worker", condition(cluster.PoolUpdated), cluster.ReasonComplete)
	p.mu.Lock()
	defer p.mu.Unlock()
	rig.Equal(t, "the order, and the most at once", fmt.Sprint(order, p.most), "[a1 a2 a3 b1 none] 1")
}

// saved is in the shape in which OpenShift gives these objects out.
const saved = `apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfigPool
metadata: {name: infra}
spec:
  configuration:
    name: rendered-infra-0123456789abcdef0123456789abcdef
    source: [{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfig, name: 00-worker}]
  maxUnavailable: 10%
status:
  certExpirys: [{bundle: KubeAPIServerServingCAData, subject: CN=signer, expiry: "2030-01-01T00:00:00Z"}]
  poolSynchronizersStatus: [{poolSynchronizerType: PinnedImageSets, machineCount: 3}]
---
apiVersion: operator.openshift.io/v1
kind: MachineConfiguration
metadata: {name: cluster}
spec:
  managementState: Managed
  nodeDisruptionPolicy: {files: [{path: /etc/motd, actions: [{type: None}]}]}
status:
  nodeDisruptionPolicyStatus: {clusterPolicies: {sshkey: {actions: [{type: None}]}}}`

func TestWhatTheServerTakes(t *testing.T) {
	p := newPool(t, "")
	p.Apply(t, saved)
	p.declare("one")
	p.shows("mcp/worker", condition(cluster.PoolUpdated), cluster.ReasonComplete)
	p.shows("mc", "{.items[*].status.policies}", "/etc/motd")

	// Each fits etcd's 1.5 MiB, but not the annotation of a plain `kubectl apply`, and their render fits neither.
	for _, name := range []string{"b", "c"} {
		p.Run(t, fmt.Sprintf(`apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata: {name: %s, labels: {for: all}}
spec: {config: {ignition: {version: 3.2.0}, storage: {files: [{path: /etc/%[1]s, contents: {source: "data:,%s"}}]}}}`,
			name, strings.Repeat(name, 900<<10)), "kubectl", "apply", "--server-side", "--filename=-")
	}
	p.shows("mcp/worker", condition(cluster.PoolRenderDegraded), "cannot store", "too large")

	// The server refuses a Lease of less than a second.
	brief := controller.Options{Namespace: "default", Lease: time.Second / 2, Settle: time.Hour}
	c := p.client("mcagent-controller", "", &p.controllerRequests)
	c.Interface = p.Interface // to write a Lease in another namespace
	go func() { _ = controller.Run(t.Context(), c, brief) }()
	p.shows("lease/"+controller.LeaseName, "{.spec.leaseDurationSeconds}", "1")
}

// BenchmarkRollout fails if a rollout passes its budget, or an idle agent asks for anything.
func BenchmarkRollout(b *testing.B) {
	for _, nodes := range []int{100, 1000} {
		b.Run(fmt.Sprint(nodes), func(b *testing.B) {
			const budget = 20
			p := newPool(b, fmt.Sprint("maxUnavailable: ", budget))
			p.work = func(string) { time.Sleep(100 * time.Millisecond) }
			for i := range nodes {
				p.join(fmt.Sprint("n", i))
			}
			p.declare("one")
			p.reach(nodes, "1")
			quiet := func() { time.Sleep(5 * time.Second) }
			quiet()
			p.agentRequests.Store(0)
			p.controllerRequests.Store(0)

			start := time.Now()
			p.declare("two")
			p.reach(nodes, "2")
			b.ReportMetric(time.Since(start).Seconds(), "s/rollout")
			quiet()
			b.ReportMetric(float64(p.agentRequests.Swap(0))/float64(nodes), "agent-requests/node")
			b.ReportMetric(float64(p.controllerRequests.Load())/float64(nodes), "controller-requests/node")
			p.mu.Lock()
			most := p.most
			p.mu.Unlock()
			b.ReportMetric(float64(most), "most-at-once")
			time.Sleep(30 * time.Second)
			if idle := p.agentRequests.Load(); most > budget || idle > 0 {
				b.Errorf("%d nodes were at work at once, and idle agents made %d requests", most, idle)
			}
		})
	}
}
