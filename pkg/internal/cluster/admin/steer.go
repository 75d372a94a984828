// Package admin is what an operator does to a whole cluster from outside it:
// see where rollouts stand, plan one, steer one, and give the cluster up.
package admin

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
)

// Verb is a way to steer a rollout.
type Verb string

// The verbs.
const (
	Retry   Verb = "retry"
	Skip    Verb = "skip"
	Pause   Verb = "pause"
	Unpause Verb = "unpause"
)

// SteerNode steers one node, and says what it did. It needs no controller.
func SteerNode(ctx context.Context, c *cluster.Client, verb Verb, name string) (string, error) {
	var heir string
	if verb == Retry {
		layout, err := arrange(ctx, c)
		if err != nil {
			return "", err
		}
		for _, u := range layout.Unmanaged {
			if u.Node.Name == name && u.Heir != "" {
				heir = u.Heir
			}
		}
	}
	var said string
	var refusal error
	_, err := c.Edit(ctx, name, func(n *corev1.Node) *cluster.Change {
		change := cluster.ChangeIfSame(n)
		switch {
		case cluster.OpenShiftManages(n):
			refusal = fmt.Errorf("cannot %s node %s: OpenShift's machine-config-daemon manages it", verb, name)
			return nil
		case verb == Pause:
			said = "is paused: it takes no further step towards a new config"
			return change.Set(cluster.Paused, "true")
		case verb == Skip:
			said = "is skipped: it stays as it is, and the rollout goes on without it"
			return change.Set(cluster.Skipped, "true")
		case verb == Unpause:
			said = "takes part in rollouts again"
			return change.Set(cluster.Paused, "").Set(cluster.Skipped, "")
		case heir != "":
			// With no time of assignment, any pool counts as made since.
			said = "goes to pool " + heir
			return change.Set(cluster.AssignedAt, "")
		case n.Annotations[cluster.DesiredConfig] == "":
			refusal = fmt.Errorf("cannot retry node %s: it has been given no config", name)
			return nil
		case n.Annotations[cluster.Paused] != "":
			refusal = fmt.Errorf("cannot retry node %s: it is paused; run 'mcagent unpause --node %[1]s'", name)
			return nil
		}
		said = "tries " + n.Annotations[cluster.DesiredConfig] + " again"
		return cluster.AssignRetry(n, time.Now()).Set(cluster.Skipped, "")
	})
	if err != nil {
		return "", err
	}
	if refusal != nil {
		return "", refusal
	}
	return "node " + name + " " + said, nil
}

// SteerPool steers a pool, and says what it did, also before an error. Retry and
// Skip are for its failed nodes. The controller grants the retries in turn.
func SteerPool(ctx context.Context, c *cluster.Client, verb Verb, name string) (said []string, err error) {
	layout, err := arrange(ctx, c)
	if err != nil {
		return nil, err
	}
	g := layout.Group(name)
	if g == nil {
		return nil, fmt.Errorf("cannot %s pool %s: the cluster has no such pool", verb, name)
	}
	if verb == Pause || verb == Unpause {
		if err := setPaused(ctx, c, name, verb == Pause); err != nil {
			return nil, err
		}
		if verb == Pause {
			return []string{"pool " + name + " is paused: nodes under way finish, and no other begins"}, nil
		}
		return []string{"pool " + name + " rolls out again"}, nil
	}
	for _, n := range g.Nodes {
		if !cluster.Summarize(n).Failed {
			continue
		}
		change, text := cluster.ChangeNode(n.Name).Set(cluster.Skipped, "true"), "is skipped"
		if verb == Retry {
			change, text = cluster.ChangeNode(n.Name).Set(cluster.Skipped, "").Set(cluster.RetryWanted, "true"), "tries again in its turn"
		}
		if _, err := c.Apply(ctx, change); err != nil {
			return said, err
		}
		said = append(said, "node "+n.Name+" "+text)
	}
	if said == nil {
		said = []string{"pool " + name + " has no failed node"}
	}
	return said, nil
}

func setPaused(ctx context.Context, c *cluster.Client, pool string, paused bool) error {
	ctx, cancel := context.WithTimeout(ctx, cluster.RequestTimeout)
	defer cancel()
	patch := fmt.Appendf(nil, `{"spec":{"paused":%t}}`, paused)
	if _, err := c.Custom.Resource(cluster.Pools).Patch(ctx, pool, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("cannot update pool %s: %w", pool, err)
	}
	return nil
}

func arrange(ctx context.Context, c *cluster.Client) (*cluster.Layout, error) {
	pools, err := c.List(ctx, cluster.Pools)
	if err != nil {
		return nil, err
	}
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	return cluster.Arrange(pools, nodes), nil
}
