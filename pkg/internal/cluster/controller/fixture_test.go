//go:build e2e

package controller_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
	"github.com/mcagent/mcagent/pkg/internal/cluster/agent"
	"github.com/mcagent/mcagent/pkg/internal/cluster/controller"
	"github.com/mcagent/mcagent/pkg/internal/daemon"
	"github.com/mcagent/mcagent/pkg/internal/executor"
	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/internal/notify"
	"github.com/mcagent/mcagent/pkg/internal/wait"
	"github.com/mcagent/mcagent/test/rig"
	clusterrig "github.com/mcagent/mcagent/test/rig/cluster"
)

// pool is the real controller and API server. Its agents talk to the cluster as
// real ones do, but only pretend to change a host.
type pool struct {
	*clusterrig.Cluster
	t testing.TB
	// The requests of all agents, and of the controller.
	agentRequests, controllerRequests atomic.Int64
	engine                            *executor.Engine
	// work is an agent's update, and may block.
	work func(node string)
	// busy counts the agents at work, and most is its highest.
	mu         sync.Mutex
	busy, most int
}

type counting struct {
	http.RoundTripper
	n *atomic.Int64
}

func (c counting) RoundTrip(r *http.Request) (*http.Response, error) {
	if !strings.Contains(r.URL.Path, "/leases") { // the leader's heartbeat does not depend on the nodes
		c.n.Add(1)
	}
	return c.RoundTripper.RoundTrip(r)
}

// newPool makes the pool "worker", with more fields for its spec.
func newPool(t testing.TB, spec string) *pool {
	t.Helper()
	p := &pool{Cluster: clusterrig.Start(t), t: t, work: func(string) {}}
	p.Install()
	p.Apply(t, `apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfigPool
metadata: {name: worker}
spec: {machineConfigSelector: {matchLabels: {for: all}}, nodeSelector: {matchLabels: {in: pool}}, `+spec+`}`)
	p.engine = newEngine(t)
	c := p.client("mcagent-controller", "", &p.controllerRequests)
	go func() {
		_ = controller.Run(t.Context(), c, controller.Options{Namespace: "mcagent", Lease: time.Minute, Settle: 50 * time.Millisecond})
	}()
	return p
}

// newEngine has an empty offline tree for its host.
func newEngine(t testing.TB) *executor.Engine {
	t.Helper()
	h, err := host.Open(t.TempDir())
	rig.Must(t, err)
	e, err := executor.New(h)
	rig.Must(t, err)
	return e
}

func (p *pool) client(account, node string, requests *atomic.Int64) *cluster.Client {
	config := p.Config(p.Token(p.t, account, node))
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return counting{next, requests} })
	c, err := cluster.NewClient(config)
	rig.Must(p.t, err)
	return c
}

// register makes a Node that is ready and in the pool, and returns a client with its agent's rights.
func (p *pool) register(name string, edits ...func(*corev1.Node)) *cluster.Client {
	n := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"in": "pool"}, Annotations: map[string]string{}},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	for _, edit := range edits {
		edit(n)
	}
	_, err := p.CoreV1().Nodes().Create(p.t.Context(), n, metav1.CreateOptions{})
	rig.Must(p.t, err)
	return p.client("mcagent-agent", name, &p.agentRequests)
}

func label(key, value string) func(*corev1.Node) {
	return func(n *corev1.Node) { n.Labels[key] = value }
}

// join adds a node with an agent that pretends.
func (p *pool) join(name string, edits ...func(*corev1.Node)) {
	ctx := p.t.Context()
	a, news := agent.New(ctx, p.register(name, edits...), p.engine, agent.Options{NodeName: name}), notify.New()
	go func() { _ = a.Run(ctx, news.Notify) }()
	go func() {
		for r := (daemon.Report{}); ctx.Err() == nil; {
			select {
			case <-ctx.Done():
			case <-news:
				var d daemon.Desired
				insist(ctx, func() (err error) { d, err = a.Desired(ctx); return err })
				if d.Generation > r.Current.Generation {
					r = p.update(ctx, a, daemon.Report{Current: r.Current, Target: daemon.Ref{Name: d.Name, Generation: d.Generation}})
				}
			}
		}
	}()
}

// insist tries again as the daemon does.
func insist(ctx context.Context, try func() error) {
	for try() != nil {
		if wait.Sleep(ctx, 100*time.Millisecond) != nil {
			return
		}
	}
}

func (p *pool) update(ctx context.Context, a *agent.Agent, r daemon.Report) daemon.Report {
	count := func(n int) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.busy += n
		p.most = max(p.most, p.busy)
	}
	report := func() { insist(ctx, func() error { return a.Report(ctx, r) }) }
	count(1)
	r.State = executor.StateWorking
	report()
	p.work(a.NodeName)
	count(-1)
	r.State, r.Current = executor.StateDone, r.Target
	report()
	return r
}

func (p *pool) declare(argument string) {
	p.Apply(p.t, `{"apiVersion": "machineconfiguration.openshift.io/v1", "kind": "MachineConfig",
		"metadata": {"name": "a", "labels": {"for": "all"}}, "spec": {"kernelArguments": ["`+argument+`"]}}`)
}

// reach waits until so many nodes are done with a generation.
func (p *pool) reach(nodes int, generation string) {
	p.t.Helper()
	rig.Eventually(p.t, fmt.Sprint(nodes, " nodes to have generation ", generation), func() error {
		list, err := p.CoreV1().Nodes().List(p.t.Context(), metav1.ListOptions{})
		rig.Must(p.t, err)
		done := 0
		for _, n := range list.Items {
			if n.Annotations[cluster.State] == cluster.Done && n.Annotations[cluster.ObservedGeneration] == generation {
				done++
			}
		}
		if done != nodes {
			return fmt.Errorf("%d have", done)
		}
		return nil
	})
}

func (p *pool) node(name string) *corev1.Node {
	p.t.Helper()
	n, err := p.CoreV1().Nodes().Get(p.t.Context(), name, metav1.GetOptions{})
	rig.Must(p.t, err)
	return n
}

// shows waits until what kubectl prints has each of the parts.
func (p *pool) shows(object, jsonPath string, parts ...string) {
	p.t.Helper()
	p.Prints(p.t, parts, "kubectl", "get", object, "--output=jsonpath="+jsonPath)
}

func condition(kind string) string { return `{.status.conditions[?(@.type=="` + kind + `")]}` }
