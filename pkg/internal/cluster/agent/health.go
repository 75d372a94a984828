package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
)

// Health checks that the kubelet has been heard from since a change took effect, and is well.
func (a *Agent) Health(ctx context.Context, since time.Time) error {
	bootID, err := a.engine.Host().BootID()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, cluster.RequestTimeout)
	defer cancel()
	// Read the lease first, so that the Node is no older than the heartbeat.
	lease, err := a.client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, a.NodeName, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("cannot read the kubelet's lease: %w", err)
	}
	if err := renewed(lease, since); err != nil {
		return err
	}
	n, err := a.client.Node(ctx, a.NodeName)
	if err != nil {
		return err
	}
	return ready(n, bootID)
}

// renewed checks the kubelet's heartbeat, since the Node of a dead kubelet looks ready for
// most of a minute. The kubelet writes the time, so both times are from this host's clock.
func renewed(lease *coordinationv1.Lease, since time.Time) error {
	if t := lease.Spec.RenewTime; t == nil || !t.After(since) {
		return errors.New("the kubelet has not renewed its lease since the change")
	}
	return nil
}

func ready(n *corev1.Node, bootID string) error {
	if n.Status.NodeInfo.BootID != bootID {
		return errors.New("the kubelet has not reported since the boot")
	}
	// A joining node need not be ready: its network's pods may wait for the startup taint to be lifted.
	if c := cluster.Condition(n, corev1.NodeReady); c.Status != corev1.ConditionTrue && !cluster.IsJoining(n) {
		return fmt.Errorf("the node is not ready: %s", c.Message)
	}
	return nil
}
