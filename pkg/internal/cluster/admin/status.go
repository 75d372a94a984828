package admin

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
	"github.com/mcagent/mcagent/pkg/internal/rollout"
)

// Status is where a cluster's rollouts stand.
type Status struct {
	// State is Done, Working or Degraded.
	State string `json:"state"`
	// Blockers has what each unfinished pool waits for, failures first.
	Blockers  []Blocker    `json:"blockers"`
	Pools     []PoolStatus `json:"pools"`
	Nodes     []NodeStatus `json:"nodes"`
	Unmanaged []Unmanaged  `json:"unmanaged"`
	// Unselected names the configs and policies that no pool picks.
	Unselected []string `json:"unselected"`
}

// Blocker is what holds a pool up.
type Blocker struct {
	Pool    string `json:"pool,omitempty"`
	Node    string `json:"node,omitempty"`
	Failed  bool   `json:"failed"`
	Summary string `json:"summary"`
	Phase   string `json:"phase,omitempty"`
	Cause   string `json:"cause,omitempty"`
	// Next is the command to run next, if there is one.
	Next string `json:"next,omitempty"`
}

// PoolStatus is one pool's progress.
type PoolStatus struct {
	Name           string `json:"name"`
	Config         string `json:"config,omitempty"`
	Paused         bool   `json:"paused"`
	rollout.Counts `json:",inline"`
}

// NodeStatus is one node's progress.
type NodeStatus struct {
	Name string `json:"name"`
	// Pool is empty for a node that was annotated by hand.
	Pool string `json:"pool,omitempty"`
	// State is the agent's, or else Pending, Paused or Skipped.
	State      string `json:"state"`
	Generation uint64 `json:"generation"`
	Current    string `json:"currentConfig,omitempty"`
	Desired    string `json:"desiredConfig,omitempty"`
	Phase      string `json:"phase,omitempty"`
	Message    string `json:"message,omitempty"`
}

// Unmanaged is a node in no pool.
type Unmanaged struct {
	Name string `json:"name"`
	Why  string `json:"why"`
}

// StatusOf reads the status off a cluster's objects.
func StatusOf(o *cluster.Objects, now time.Time) *Status {
	s := &Status{State: cluster.Done, Blockers: []Blocker{}, Pools: []PoolStatus{}, Nodes: []NodeStatus{}, Unmanaged: []Unmanaged{}, Unselected: []string{}}
	layout := cluster.Arrange(o.Pools, o.Nodes)
	for _, g := range layout.Groups {
		target := g.Spec.Configuration.Name
		d := layout.Decide(g, target, false, now)
		s.Pools = append(s.Pools, PoolStatus{g.Name, target, g.Spec.Paused, d.Counts})
		for _, n := range g.Nodes {
			s.Nodes = append(s.Nodes, nodeStatus(n, g.Name, target))
		}
		if b := poolBlocker(o, g, d); b.Summary != "" {
			b.Pool = g.Name
			s.Blockers = append(s.Blockers, b)
		}
	}
	for _, u := range layout.Unmanaged {
		s.Unmanaged = append(s.Unmanaged, Unmanaged{u.Node.Name, u.Why})
		n := cluster.Summarize(u.Node)
		if n.Desired == "" || cluster.OpenShiftManages(u.Node) {
			continue
		}
		s.Nodes = append(s.Nodes, nodeStatus(u.Node, "", n.Desired))
		if wait := (rollout.Wait{Cause: rollout.NodeUpdating, Node: n.Name}); !n.Has(n.Desired) && !n.Skipped {
			if n.Failed {
				wait.Cause = rollout.NodeFailed
			}
			s.Blockers = append(s.Blockers, nodeBlocker(u.Node, wait))
		}
	}
	for _, c := range o.Unselected(layout) {
		s.Unselected = append(s.Unselected, cluster.Title(c))
	}
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(s.Blockers, func(a, b Blocker) int { return rank[a.Failed] - rank[b.Failed] })
	if len(s.Blockers) > 0 {
		if s.State = cluster.Working; s.Blockers[0].Failed {
			s.State = cluster.Degraded
		}
	}
	return s
}

func nodeStatus(node *corev1.Node, pool, target string) NodeStatus {
	n, a := cluster.Summarize(node), node.Annotations
	s := NodeStatus{
		Name: n.Name, Pool: pool, State: cmp.Or(a[cluster.State], "Pending"), Generation: cluster.Generation(node),
		Current: n.Current, Desired: n.Desired, Phase: a[cluster.Phase], Message: cluster.Condition(node, cluster.NodeCondition).Message,
	}
	switch {
	case n.Skipped:
		s.State = "Skipped"
	case n.Paused:
		s.State = "Paused"
	case n.Working:
		s.State = cluster.Working
	case !n.Failed && target != "" && !n.Has(target):
		s.State = "Pending"
	}
	return s
}

const controllerPods = "kubectl --namespace mcagent get pods --selector app.kubernetes.io/name=mcagent-controller"

// poolBlocker is zero for a pool that has nothing left to do.
func poolBlocker(o *cluster.Objects, g *cluster.Group, d rollout.Decision) Blocker {
	describe := "kubectl describe machineconfigpool " + g.Name
	if g.Err != nil {
		return Blocker{Failed: true, Summary: "the pool cannot be used", Cause: g.Err.Error(), Next: "kubectl edit machineconfigpool " + g.Name}
	}
	in := o.InputsOf(g)
	updated := meta.FindStatusCondition(g.Status.Conditions, cluster.PoolUpdated)
	seen := updated != nil && g.Status.ObservedInputs == in.Version()
	switch {
	case seen && updated.Reason == cluster.ReasonRenderFailed:
		return Blocker{Failed: true, Summary: "its config cannot be rendered, and reaches no node", Cause: updated.Message, Next: describe}
	case d.Wait.Cause == rollout.NodeFailed:
		return nodeBlocker(g.Node(d.Wait.Node), d.Wait)
	case len(in.Fragments) == 0:
		if i := slices.IndexFunc(g.Nodes, cluster.IsJoining); i >= 0 && g.Status.Configuration.Name == "" {
			name := g.Nodes[i].Name
			return Blocker{Node: name, Summary: "node " + name + " keeps its startup taint", Cause: "the pool selects no MachineConfig", Next: describe}
		}
		return Blocker{}
	case !seen:
		return Blocker{Summary: "the controller has yet to see the latest change", Next: controllerPods}
	case updated.Reason == cluster.ReasonRendering:
		return Blocker{Summary: updated.Message}
	case len(d.Assign)+len(d.Admit) > 0 && (d.Wait.Node == "" || !cluster.Summarize(g.Node(d.Wait.Node)).Working):
		return Blocker{Summary: "the controller has yet to move the next node", Next: controllerPods}
	case d.Complete:
		return Blocker{}
	case d.Wait.Node != "":
		return nodeBlocker(g.Node(d.Wait.Node), d.Wait)
	}
	b := Blocker{Summary: cluster.Describe(d.Wait)}
	switch d.Wait.Cause {
	case rollout.PoolPaused:
		b.Next = "mcagent unpause --pool " + g.Name
	case rollout.Soaking:
		b.Cause = "the rest follow at " + d.Wake.UTC().Format(time.RFC3339)
	}
	return b
}

func nodeBlocker(n *corev1.Node, w rollout.Wait) Blocker {
	a := n.Annotations
	b := Blocker{Node: n.Name, Summary: cluster.Describe(w), Phase: a[cluster.Phase], Cause: cluster.Condition(n, cluster.NodeCondition).Message}
	switch w.Cause {
	case rollout.NodeFailed:
		b.Failed, b.Next = true, "mcagent retry --node "+n.Name
		if a[cluster.State] == cluster.Working {
			b.Cause = a[cluster.Reason]
		}
		b.Cause = cmp.Or(b.Cause, a[cluster.Reason])
	case rollout.NodePaused:
		if b.Next = ""; a[cluster.Paused] != "" {
			b.Next = "mcagent unpause --node " + n.Name
		}
	case rollout.NodeDown:
		b.Cause, b.Next = cluster.Trouble(n), "mcagent skip --node "+n.Name
	case rollout.NodeCordoned:
		b.Cause, b.Next = "someone else cordoned it", "kubectl uncordon "+n.Name
		if a[cluster.Cordoned] != "" {
			b.Cause, b.Next = "its agent has yet to lift its own cordon", "kubectl events --for node/"+n.Name
		}
	default:
		b.Next = "kubectl events --for node/" + n.Name
		if cluster.Condition(n, cluster.NodeCondition).Reason == cluster.NodeHeld {
			b.Next = "mcagent retry --node " + n.Name
		} else if a[cluster.State] != cluster.Working {
			b.Cause = cmp.Or(refusal(n), "its agent has not answered yet")
			b.Next = fmt.Sprintf("kubectl --namespace mcagent get pods --field-selector spec.nodeName=%s", n.Name)
		} else if cluster.Condition(n, corev1.NodeReady).Status != corev1.ConditionTrue {
			b.Cause += " (the node is not ready)"
		}
	}
	return b
}

func refusal(n *corev1.Node) string {
	if c := cluster.Condition(n, cluster.NodeCondition); c.Reason == cluster.NodeRefused {
		return c.Message
	}
	return ""
}
