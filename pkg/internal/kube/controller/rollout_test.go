//go:build e2e

package controller_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcagent/mcagent/pkg/internal/bell"
	"github.com/mcagent/mcagent/pkg/internal/daemon"
	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/internal/kube"
	"github.com/mcagent/mcagent/pkg/internal/kube/agent"
	"github.com/mcagent/mcagent/pkg/internal/kube/controller"
	"github.com/mcagent/mcagent/pkg/internal/update"
	"github.com/mcagent/mcagent/test/rig"
	"github.com/mcagent/mcagent/test/rig/cluster"
)

// pool is the real controller and API server. Its agents talk to the cluster as
// real ones do, but only pretend to change a host.
type pool struct {
	*cluster.Cluster
	t testing.TB
	// The requests of all agents, and of the controller.
	agentRequests, controllerRequests atomic.Int64
	agents                            *kube.Client
	engine                            *update.Engine
	// work is an agent's update, and may block.
	work func(node string)
	// busy counts the agents at work, and most is its highest.
	mu         sync.Mutex
	busy, most int
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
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

func newPool(t testing.TB, maxUnavailable int) *pool {
	t.Helper()
	p := &pool{Cluster: cluster.Start(t), t: t, work: func(string) {}}
	p.Install()
	// One token stands for all agents, so it cannot be held to one Node.
	p.Kubectl(t, "delete", "validatingadmissionpolicybinding", "mcagent-agent-own-node")
	p.Apply(t, fmt.Sprintf(`{"apiVersion": "machineconfiguration.openshift.io/v1", "kind": "MachineConfigPool", "metadata": {"name": "worker"},
		"spec": {"maxUnavailable": %d, "machineConfigSelector": {"matchLabels": {"for": "all"}}, "nodeSelector": {"matchLabels": {"in": "pool"}}}}`, maxUnavailable))
	client := func(account string, n *atomic.Int64) *kube.Client {
		config := p.Config(p.Token(t, account, ""))
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return counting{next, n} })
		c, err := kube.NewClient(config)
		must(t, err)
		return c
	}
	h, err := host.Open(t.TempDir())
	must(t, err)
	p.engine, err = update.New(h)
	must(t, err)
	p.agents = client("mcagent-agent", &p.agentRequests)
	c := client("mcagent-controller", &p.controllerRequests)
	go func() {
		_ = controller.Run(t.Context(), c, controller.Options{Namespace: "mcagent", Lease: time.Minute, Settle: 50 * time.Millisecond})
	}()
	return p
}

func (p *pool) join(name string, taints ...corev1.Taint) {
	ctx := p.t.Context()
	_, err := p.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"in": "pool"}},
		Spec:       corev1.NodeSpec{Taints: taints},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}, metav1.CreateOptions{})
	must(p.t, err)
	a, news := agent.New(ctx, p.agents, p.engine, agent.Options{NodeName: name}), bell.New()
	go func() { _ = a.Run(ctx, news.Ring) }()
	go func() {
		for r := (daemon.Report{}); ctx.Err() == nil; {
			select {
			case <-ctx.Done():
			case <-news:
				if d, err := a.Desired(ctx); err == nil && d.Generation > r.Current.Generation {
					r = p.update(ctx, a, daemon.Report{Current: r.Current, Target: daemon.Ref{Name: d.Name, Generation: d.Generation}})
				}
			}
		}
	}()
}

func (p *pool) update(ctx context.Context, a *agent.Agent, r daemon.Report) daemon.Report {
	count := func(n int) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.busy += n
		p.most = max(p.most, p.busy)
	}
	count(1)
	r.State = update.StateWorking
	_ = a.Report(ctx, r) // a lost report shows as a rollout that does not end
	p.work(a.NodeName)
	count(-1)
	r.State, r.Current = update.StateDone, r.Target
	_ = a.Report(ctx, r)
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
		must(p.t, err)
		done := 0
		for _, n := range list.Items {
			if n.Annotations[kube.State] == kube.Done && n.Annotations[kube.ObservedGeneration] == generation {
				done++
			}
		}
		if done != nodes {
			return fmt.Errorf("%d have", done)
		}
		return nil
	})
}

func TestSlotsNewNodesAndAFormerLeader(t *testing.T) {
	p, working := newPool(t, 1), make(chan string, 1)
	p.work = func(node string) {
		if node == "a" {
			working <- node
			<-t.Context().Done()
		}
	}
	p.join("a")
	p.join("b")
	stale, err := p.agents.Node(t.Context(), "b")
	must(t, err)
	p.declare("one")
	<-working

	// A new node needs no slot.
	p.join("new", corev1.Taint{Key: kube.StartupTaint, Effect: corev1.TaintEffectNoSchedule})
	p.reach(1, "1")
	rig.Eventually(t, "the taint to be lifted", func() error {
		if n, err := p.agents.Node(t.Context(), "new"); err != nil || kube.IsJoining(n) {
			return errors.Join(err, errors.New("it is not"))
		}
		return nil
	})
	rig.Equal(t, "what b was given", p.Kubectl(t, "get", "node/b", "--output=jsonpath={.metadata.annotations}"), "")

	// A node that is deleted in mid-update frees its slot.
	p.Kubectl(t, "delete", "node/a")
	p.reach(2, "1")

	_, err = p.agents.Apply(t.Context(), kube.Assign(stale, "older", time.Now()))
	rig.Equal(t, "a write from an old read is refused", apierrors.IsConflict(err), true)
}

// BenchmarkRollout fails if a rollout passes its budget, or an idle agent asks for anything.
func BenchmarkRollout(b *testing.B) {
	for _, nodes := range []int{100, 1000} {
		b.Run(fmt.Sprint(nodes), func(b *testing.B) {
			const budget = 20
			p := newPool(b, budget)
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
