//go:build e2e

package controller_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
	"github.com/mcagent/mcagent/pkg/internal/cluster/agent"
	"github.com/mcagent/mcagent/pkg/internal/daemon"
	"github.com/mcagent/mcagent/pkg/internal/daemon/settings"
	"github.com/mcagent/mcagent/pkg/internal/executor"
	"github.com/mcagent/mcagent/test/rig"
)

const motd = `apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata: {name: motd, labels: {for: all}}
spec: {config: {ignition: {version: 3.2.0}, storage: {files: [{path: /etc/motd, contents: {source: "data:,hello"}}]}}}`

// runDaemon runs the real daemon for a node, until the result is called or the test ends.
func (p *pool) runDaemon(name string, client *cluster.Client, e *executor.Engine, observeOnly bool) (stop func()) {
	ctx, cancel := context.WithCancel(p.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		mode := agent.New(ctx, client, e, agent.Options{NodeName: name}).Mode()
		if err := daemon.Run(ctx, e, mode, daemon.Options{Listen: settings.Off, ObserveOnly: observeOnly}); err != nil {
			p.t.Error(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	p.t.Cleanup(stop)
	return stop
}

func TestAnObserverPlansAndTakesNoSlot(t *testing.T) {
	p, e, status := newPool(t, ""), newEngine(t), condition(string(cluster.NodeCondition))
	client := p.register("a")
	stop := p.runDaemon("a", client, e, true)
	p.join("b")
	p.shows("node/a", status, cluster.NodeObserveOnly)
	p.Apply(t, motd)
	p.shows("node/a", status, "Observing only; the target would make 1 change")
	p.reach(1, "1")
	p.shows("mcp/worker", condition(cluster.PoolUpdated), "node a is paused, or only observes")
	rig.Equal(t, "what the observer was given", p.node("a").Annotations[cluster.DesiredConfig], "")
	rig.Equal(t, "it wrote the file", e.Host().Exists("/etc/motd"), false)

	stop()
	p.runDaemon("a", client, e, false)
	p.reach(2, "1")
	rig.Equal(t, "it wrote the file once it may act", e.Host().Exists("/etc/motd"), true)
}

func TestOpenShiftsNodesAreLeftAlone(t *testing.T) {
	p, status := newPool(t, ""), condition(string(cluster.NodeCondition))
	p.Apply(t, motd)

	theirs := map[string]string{cluster.DesiredDrain: "uncordon-motd", cluster.DesiredConfig: "motd", cluster.CurrentConfig: "old", cluster.State: cluster.Working}
	annotated := newEngine(t)
	p.runDaemon("annotated", p.register("annotated", func(n *corev1.Node) { n.Annotations = theirs }), annotated, false)
	p.shows("node/annotated", status, cluster.NodeRefused, cluster.DesiredDrain)

	// The controller cannot see this mark, and gives the node a config.
	marked := newEngine(t)
	mark := filepath.Join(marked.Host().Dir(), "etc/machine-config-daemon/currentconfig")
	rig.Must(t, os.MkdirAll(filepath.Dir(mark), 0o755))
	rig.Must(t, os.WriteFile(mark, []byte("{}"), 0o600))
	client := p.register("marked")
	p.shows("node/marked", "{.metadata.annotations}", "rendered-worker-")
	p.runDaemon("marked", client, marked, false)
	p.shows("node/marked", status, cluster.NodeRefused, "currentconfig")
	rig.Equal(t, "the marked host changed", marked.Host().Exists("/etc/motd") || marked.Host().Exists("/var/lib/mcagent"), false)

	rig.Must(t, os.Remove(mark))
	p.reach(1, "1")
	rig.Equal(t, "it wrote the file once the mark was gone", marked.Host().Exists("/etc/motd"), true)
	rig.Equal(t, "the annotated host changed", annotated.Host().Exists("/etc/motd") || annotated.Host().Exists("/var/lib/mcagent"), false)
	rig.Equal(t, "OpenShift's annotations", fmt.Sprint(p.node("annotated").Annotations), fmt.Sprint(theirs))
}

func TestOnlyANodeWithCompanyIsDrained(t *testing.T) {
	p, ctx := newPool(t, ""), t.Context()
	a := agent.New(ctx, p.register("a"), p.engine, agent.Options{NodeName: "a", Draining: agent.DrainOptions{Timeout: rig.Timeout}})
	// With no grace period, a pod goes without a kubelet.
	p.Kubectl(t, "create", "serviceaccount", "default")
	p.Apply(t, `apiVersion: v1
kind: Pod
metadata: {name: bare}
spec: {nodeName: a, terminationGracePeriodSeconds: 0, containers: [{name: c, image: none}]}`)
	state := func() string {
		pods, err := p.CoreV1().Pods("default").List(ctx, metav1.ListOptions{})
		rig.Must(t, err)
		return fmt.Sprintf("%d pods, cordoned: %t", len(pods.Items), p.node("a").Spec.Unschedulable)
	}
	rig.Must(t, a.Drain(ctx))
	rig.Equal(t, "alone", state(), "1 pods, cordoned: false")

	p.register("b")
	rig.Contains(t, fmt.Sprint(a.Drain(ctx)), "pod default/bare", "--drain-force")
	rig.Equal(t, "after a refusal", state(), "1 pods, cordoned: false")

	a.Draining.Force = true
	rig.Must(t, a.Drain(ctx))
	rig.Equal(t, "drained", state(), "0 pods, cordoned: true")
	rig.Must(t, a.Undrain(ctx))
	rig.Equal(t, "undrained", state(), "0 pods, cordoned: false")
}
