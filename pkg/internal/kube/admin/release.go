package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/mcagent/mcagent/pkg/internal/kube"
	"github.com/mcagent/mcagent/pkg/internal/wait"
)

// ReleaseOptions say how a cluster is given up.
type ReleaseOptions struct {
	// Restore puts each host's original files back, one node at a time.
	Restore bool
	// Timeout is how long an agent is waited for.
	Timeout time.Duration
	// Force cleans the Node of an agent that does not answer.
	Force bool
}

// Release pauses each pool, has each agent give its host up, and then takes all
// of ours off the Nodes. It can be run again after an error.
func Release(ctx context.Context, c *kube.Client, opts ReleaseOptions, say func(string)) error {
	pools, err := c.List(ctx, kube.Pools)
	if err != nil && !errors.Is(err, kube.ErrNotInstalled) {
		return err
	}
	for _, p := range pools {
		if err := setPaused(ctx, c, p.GetName(), true); err != nil {
			return err
		}
		say("pool " + p.GetName() + " is paused")
	}
	// A node may have been given a config just as its pool was paused, so look until none is left.
	for {
		nodes, err := c.Nodes(ctx)
		if err != nil {
			return err
		}
		nodes = slices.DeleteFunc(nodes, func(n *corev1.Node) bool { return !marked(n) })
		if len(nodes) == 0 {
			return nil
		}
		// A restore may drain and reboot.
		size := len(nodes)
		if opts.Restore {
			size = 1
		}
		for batch := range slices.Chunk(nodes, size) {
			if err := release(ctx, c, batch, opts, say); err != nil {
				return err
			}
		}
	}
}

// marked reports whether a node bears anything of ours. What an agent that only
// observes or refuses says is left out, since it would say it again.
func marked(n *corev1.Node) bool {
	return !kube.OpenShiftManages(n) && (kube.IsJoining(n) ||
		slices.ContainsFunc(slices.Collect(maps.Keys(n.Annotations)), func(key string) bool {
			return kube.IsOurs(key) && key != kube.Observing && key != kube.Preview
		}))
}

func release(ctx context.Context, c *kube.Client, nodes []*corev1.Node, opts ReleaseOptions, say func(string)) error {
	how := kube.ReleaseKeep
	if opts.Restore {
		how = kube.ReleaseRestore
	}
	pending := map[string]bool{}
	for _, n := range nodes {
		// An agent that never took a config up has nothing on its host.
		if pending[n.Name] = n.Annotations[kube.ObservedGeneration] != ""; pending[n.Name] && n.Annotations[kube.Release] != kube.ReleaseDone {
			if _, err := c.Apply(ctx, kube.ChangeNode(n.Name).Set(kube.Release, how)); err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
	}
	for deadline := time.Now().Add(opts.Timeout); ; {
		late := time.Now().After(deadline)
		nodes, err := c.Nodes(ctx)
		if err != nil {
			return err
		}
		var silent []string
		for _, n := range nodes {
			asked, ours := pending[n.Name]
			answered := !asked || n.Annotations[kube.Release] == kube.ReleaseDone
			switch {
			case !ours:
			case answered || late && opts.Force:
				delete(pending, n.Name)
				if err := clean(ctx, c, n.Name, asked); errors.Is(err, errTakenUp) {
					continue // the next look asks its agent
				} else if err != nil {
					return err
				}
				if answered {
					say("node " + n.Name + " is released")
				} else {
					say("node " + n.Name + " is cleaned, but its agent did not answer: run 'mcagent release' on that host")
				}
			default:
				silent = append(silent, strings.TrimSuffix(n.Name+": "+kube.Condition(n, kube.NodeCondition).Message, ": "))
			}
		}
		if len(silent) == 0 {
			return nil
		}
		if late {
			return fmt.Errorf("cannot release these nodes within %s; run this again, or with --force to clean their Nodes anyway:\n  %s",
				opts.Timeout, strings.Join(silent, "\n  "))
		}
		if err := wait.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

// errTakenUp comes from clean if an agent that was not asked to release its host has begun on it.
var errTakenUp = errors.New("the node's agent has taken a config up")

// clean takes our cordon, taint, annotations and condition off a Node.
func clean(ctx context.Context, c *kube.Client, name string, asked bool) error {
	takenUp := false
	_, err := c.Edit(ctx, name, func(n *corev1.Node) *kube.Change {
		if takenUp = !asked && n.Annotations[kube.ObservedGeneration] != ""; takenUp {
			return nil
		}
		change := kube.ChangeIfSame(n)
		if n.Annotations[kube.Cordoned] != "" {
			change.Uncordon()
		}
		if kube.IsJoining(n) {
			change.LiftStartupTaint(n)
		}
		for key := range n.Annotations {
			if kube.IsOurs(key) {
				change.Set(key, "")
			}
		}
		return change
	})
	if takenUp {
		return errTakenUp
	}
	if err == nil {
		_, err = c.Apply(ctx, kube.ChangeNode(name).RemoveCondition())
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
