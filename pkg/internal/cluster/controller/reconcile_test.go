package controller

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
	"github.com/mcagent/mcagent/test/rig"
	"github.com/mcagent/mcagent/test/rig/fakecluster"
)

// harness runs a controller round by round, on a cluster in memory and with its own clock.
type harness struct {
	*fakecluster.Cluster
	t          *testing.T
	client     *cluster.Client
	controller *controller
	now        time.Time
	notLeader  error
}

func newHarness(t *testing.T) *harness {
	h := &harness{Cluster: fakecluster.New(t), t: t, now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}
	h.client = &cluster.Client{Interface: h.Cluster, Custom: h.Custom}
	h.Put(fakecluster.WorkerPool)
	h.Put(fakecluster.Config("base", "worker"))
	h.restart()
	return h
}

func (h *harness) restart() {
	h.controller = newController(h.t.Context(), h.client, &record.FakeRecorder{}, Options{}, func(context.Context) error { return h.notLeader })
}

func (h *harness) read() *cluster.Objects {
	objects, err := h.client.Read(h.t.Context())
	rig.Must(h.t, err)
	return objects
}

// round waits for the render that it begins, if any.
func (h *harness) round(objects *cluster.Objects) error {
	h.now = h.now.Add(progressInterval)
	_, err := h.controller.reconcile(h.t.Context(), objects, h.now)
	if h.controller.pools["worker"].running != nil {
		<-h.controller.wake
	}
	return err
}

// run does a round that renders, one that publishes and assigns, and one that reports. It returns the pool.
func (h *harness) run() *cluster.Group {
	h.t.Helper()
	for range 3 {
		rig.Must(h.t, h.round(h.read()))
	}
	o := h.read()
	return cluster.NewLayout(o.Pools, o.Nodes).Groups[0]
}

func TestAnEditOfTheDrainReachesAWorkingNodeWithNoNewRender(t *testing.T) {
	h := newHarness(t)
	h.AddNode("a", nil)
	h.AddNode("b", nil)
	render := h.run().Spec.Configuration.Name
	for _, edit := range [][2]string{
		{`{"timeout": "1h", "force": false}`, `{"drain":{"timeout":"1h0m0s","force":false}}`},
		{`null`, ""},
	} {
		_, err := h.client.PatchPool(t.Context(), "worker", []byte(`{"spec": {"drain": `+edit[0]+`}}`))
		rig.Must(t, err)
		g := h.run()
		rig.Equal(t, "the node's settings", g.Node("a").Annotations[cluster.Instructions], edit[1])
		rig.Equal(t, "the render", g.Spec.Configuration.Name, render)
		rig.Equal(t, "the generation", cluster.Generation(g.Node("a")), 1)
		rig.Equal(t, "the annotations of a node that was given nothing", len(g.Node("b").Annotations), 0)
	}
}

func assigned(g *cluster.Group) (names string) {
	for _, n := range g.Nodes {
		if n.Annotations[cluster.DesiredConfig] != "" {
			names += n.Name
		}
	}
	return names
}

func TestNodesGoOneAtATimeAndAFailureHalts(t *testing.T) {
	h := newHarness(t)
	for _, name := range []string{"a", "b", "c"} {
		h.AddNode(name, nil)
	}
	g := h.run()
	rig.Equal(t, "the nodes with a config", assigned(g), "a")
	report := func(node, state, current string) {
		change := cluster.ChangeNode(node).Set(cluster.State, state).Set(cluster.CurrentConfig, current).Set(cluster.ObservedGeneration, "1")
		_, err := h.client.Apply(t.Context(), change)
		rig.Must(t, err)
	}
	report("a", cluster.Done, g.Spec.Configuration.Name)
	rig.Equal(t, "after a is done", assigned(h.run()), "ab")
	report("b", cluster.Degraded, "")
	g = h.run()
	rig.Equal(t, "after b has failed", assigned(g), "ab")
	rig.Equal(t, "updated and degraded nodes", fmt.Sprint(g.Status.Updated, g.Status.Degraded), "1 1")
	rig.Equal(t, "the pool is degraded", meta.IsStatusConditionTrue(g.Status.Conditions, cluster.PoolNodeDegraded), true)
}

func TestNoWriteWithoutTheLeaseOrFromAStaleCache(t *testing.T) {
	h := newHarness(t)
	h.run()
	h.AddNode("b", nil)
	h.notLeader = errNotLeader
	rig.Equal(t, "a former leader's round fails", errors.Is(h.round(h.read()), errNotLeader), true)
	rig.Equal(t, "the annotations of b", len(h.read().Nodes[0].Annotations), 0)

	// The cache shows the new node a, but not yet that b has taken the only slot.
	h.notLeader = nil
	stale := h.read()
	rig.Must(t, h.round(stale))
	h.AddNode("a", nil)
	a, err := h.client.Node(t.Context(), "a")
	rig.Must(t, err)
	stale.Nodes = append(stale.Nodes, a)
	rig.Must(t, h.round(stale))
	rig.Equal(t, "the nodes with a config", assigned(h.run()), "b")
}

func TestASlipKeepsThePoolsLastRender(t *testing.T) {
	h := newHarness(t)
	keys := fakecluster.Config("keys", "worker")
	h.Put(keys)
	first := h.run().Spec.Configuration.Name
	renders := func(what string, same bool) {
		t.Helper()
		g := h.run()
		rig.Equal(t, what+": the pool is degraded", meta.IsStatusConditionTrue(g.Status.Conditions, cluster.PoolDegraded), false)
		rig.Equal(t, what+": the render is the first", g.Spec.Configuration.Name == first, same)
	}
	h.Put(strings.Replace(fakecluster.Config("base", "worker"), "storage:", "stray: 1, storage:", 1))
	renders("a stray key that removes nothing", true)

	// A pool of an older controller has no record of what was ignored.
	_, err := h.client.PatchPool(t.Context(), "worker", []byte(`{"metadata": {"annotations": null}}`))
	rig.Must(t, err)
	h.restart()
	renders("an upgrade", true)

	for slip, named := range map[string]string{
		strings.Replace(keys, "storage:", "content:", 1): "content",
		fakecluster.Config("keys", "wroker"):             "it has the role wroker",
	} {
		h.Put(slip)
		h.restart()
		g := h.run()
		rig.Equal(t, "the render", g.Spec.Configuration.Name, first)
		rig.Contains(t, meta.FindStatusCondition(g.Status.Conditions, cluster.PoolRenderDegraded).Message, "cannot remove /etc/keys", named)
	}

	h.Put(fakecluster.Config("keys", "wroker"))
	h.run()
	rig.Must(t, h.Custom.Resource(cluster.MachineConfigs).Delete(t.Context(), "keys", metav1.DeleteOptions{}))
	renders("a removal beside the old stray key", false)
}
