package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mcagent/mcagent/pkg/internal/rollout"
)

// Layout is a cluster's nodes, sorted into pools. Each list is sorted by name.
type Layout struct {
	Groups    []*Group
	Unmanaged []Unmanaged
}

// Group is a pool and its nodes.
type Group struct {
	*Pool
	// Rules is nil if the pool cannot be used, and Err then says why.
	Rules *rollout.Pool
	Err   error
	Nodes []*corev1.Node
}

// Unmanaged is a node that the controller leaves alone.
type Unmanaged struct {
	Node *corev1.Node
	Why  string
	// Fault is set if the operator is unlikely to want this.
	Fault bool
	// Heir is the pool that would take over the node, whose own pool is gone.
	Heir string
}

// Arrange sorts nodes into pools.
func Arrange(pools []*unstructured.Unstructured, nodes []*corev1.Node) *Layout {
	l := &Layout{}
	var rules []*rollout.Pool
	for _, o := range pools {
		g := &Group{}
		if g.Pool, g.Rules, g.Err = readPool(o); g.Err == nil {
			rules = append(rules, g.Rules)
		}
		l.Groups = append(l.Groups, g)
	}
	slices.SortFunc(l.Groups, func(a, b *Group) int { return cmp.Compare(a.Name, b.Name) })
	for _, n := range slices.SortedFunc(slices.Values(nodes), func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) }) {
		if g, u := l.place(rules, n); g != nil {
			g.Nodes = append(g.Nodes, n)
		} else {
			u.Node = n
			l.Unmanaged = append(l.Unmanaged, u)
		}
	}
	return l
}

func (l *Layout) place(rules []*rollout.Pool, n *corev1.Node) (*Group, Unmanaged) {
	if OpenShiftManages(n) {
		return nil, Unmanaged{Why: "OpenShift's machine-config-daemon manages it"}
	}
	// OpenShift's pools leave these out unasked. No agent would ever answer on one.
	if n.Labels[corev1.LabelOSStable] == string(corev1.Windows) {
		return nil, Unmanaged{Why: "it runs Windows"}
	}
	if n.Annotations[Release] != "" {
		return nil, Unmanaged{Why: "it is being released"}
	}
	// A mistake in a pool, or its deletion, must not hand its nodes to another one.
	formerName, wasPooled := rollout.PoolOfRender(n.Annotations[DesiredConfig])
	former := l.Group(formerName)
	if former != nil && former.Err != nil {
		return former, Unmanaged{}
	}
	p, err := rollout.PoolOf(rules, n.Labels)
	switch {
	case err != nil:
		return nil, Unmanaged{Why: err.Error(), Fault: true}
	case p == nil:
		return nil, Unmanaged{Why: "no pool selects it"}
	}
	g := l.Group(p.Name)
	// A pool made since the node's last assignment was meant as the successor.
	if made := g.CreationTimestamp.Time; wasPooled && former == nil && !made.IsZero() && made.Before(assignedAt(n).Truncate(time.Second)) {
		why := fmt.Sprintf("its pool %s is gone; 'mcagent retry --node %s' hands it to pool %s", formerName, n.Name, p.Name)
		return nil, Unmanaged{Why: why, Fault: true, Heir: p.Name}
	}
	return g, Unmanaged{}
}

// Group returns the pool of this name, or nil.
func (l *Layout) Group(name string) *Group {
	if i := slices.IndexFunc(l.Groups, func(g *Group) bool { return g.Name == name }); i >= 0 {
		return l.Groups[i]
	}
	return nil
}

// Decide says who goes next in a pool. With hold, it is as if the pool were paused.
func (l *Layout) Decide(g *Group, target string, hold bool, now time.Time) rollout.Decision {
	rules := *cmp.Or(g.Rules, rollout.Everything(g.Name))
	rules.Paused = rules.Paused || hold || g.Err != nil
	in := rollout.Input{Pool: &rules, Target: target, Stable: g.Status.Configuration.Name, Now: now}
	for _, n := range g.Nodes {
		in.Nodes = append(in.Nodes, Summarize(n))
	}
	if slices.ContainsFunc(in.Nodes, func(n rollout.Node) bool { return n.ControlPlane }) {
		in.ControlPlaneBusy = slices.ContainsFunc(l.Groups, func(other *Group) bool {
			return other != g && slices.ContainsFunc(other.Nodes, holdsControlPlane)
		})
	}
	return rollout.Next(in)
}

func holdsControlPlane(n *corev1.Node) bool { return new(Summarize(n)).HoldsControlPlane() }

// Node returns the pool's node of this name, or nil.
func (g *Group) Node(name string) *corev1.Node {
	if i, ok := g.find(name); ok {
		return g.Nodes[i]
	}
	return nil
}

// Replace puts a newer copy of one of the pool's nodes in its place.
func (g *Group) Replace(n *corev1.Node) {
	if i, ok := g.find(n.Name); ok {
		g.Nodes[i] = n
	}
}

func (g *Group) find(name string) (int, bool) {
	return slices.BinarySearchFunc(g.Nodes, name, func(n *corev1.Node, name string) int { return cmp.Compare(n.Name, name) })
}
