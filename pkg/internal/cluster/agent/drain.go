package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubectl/pkg/drain"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
	"github.com/mcagent/mcagent/pkg/internal/shortlist"
	"github.com/mcagent/mcagent/pkg/internal/wait"
)

// DrainOptions say how long a drain may take, and what it may cost.
type DrainOptions struct {
	Timeout time.Duration
	// Force evicts pods that nothing will make again.
	Force bool
	// DeleteEmptyDirData evicts pods that have an emptyDir volume.
	DeleteEmptyDirData bool
}

const (
	// A drain goes in passes, between which it looks at the cordon and says what is in its way.
	passTimeout = 5 * time.Second
	evictDelay  = time.Second
	// maxNamed bounds the pods that one message names.
	maxNamed = 5
)

// Permit implements executor.Node.
func (a *Agent) Permit(ctx context.Context) error {
	n, err := a.client.Node(ctx, a.NodeName)
	if err != nil {
		return err
	}
	if why := a.markers().refusal(n); why != "" {
		return errors.New(why)
	}
	return nil
}

// Lock implements executor.Node. The assignment is the node's slot.
func (*Agent) Lock(context.Context) error { return nil }

// Unlock implements executor.Node. The controller frees the slot when the node reports success.
func (*Agent) Unlock(context.Context) error { return nil }

// Drain implements executor.Node. It returns with the node cordoned and its pods gone.
func (a *Agent) Drain(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, a.Draining.Timeout)
	defer cancel()
	defer a.setDrainDetail(ctx, "")
	d := &drainer{Agent: a}
	var cause error
	for limited.Err() == nil {
		err := d.pass(limited)
		if err == nil && d.done {
			return nil
		}
		if _, final := errors.AsType[refusedPods](err); final {
			return a.drainFailed(err)
		}
		if err == nil {
			continue
		}
		// Keep the earlier cause if the timeout cut this pass short, since its error then says only that.
		if blocked := d.explain(ctx); blocked != nil {
			cause = blocked
		} else if cause == nil || limited.Err() == nil {
			cause = err
		}
		a.setDrainDetail(ctx, cause.Error())
		_ = wait.Sleep(limited, evictDelay) // The loop's condition sees the timeout.
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if cause == nil {
		cause = errors.New("someone keeps lifting the cordon")
	}
	return a.drainFailed(fmt.Errorf("timed out after %s: %w", a.Draining.Timeout, cause))
}

func (a *Agent) drainFailed(err error) error {
	a.recordEvent(corev1.EventTypeWarning, "FailedToDrain", capitalize(err.Error()))
	return err
}

// drainer is one drain.
type drainer struct {
	*Agent
	// found holds the pods that were on the node once it was cordoned. A pod that
	// comes later tolerates the cordon, and would come back as often as it is evicted.
	found map[types.UID]bool
	// evicted is set once those are gone, and done if the cordon was still there afterwards.
	evicted, done bool
}

func (d *drainer) helper(ctx context.Context) *drain.Helper {
	return &drain.Helper{
		Ctx: ctx, Client: d.client, Out: io.Discard, ErrOut: io.Discard,
		GracePeriodSeconds: -1, IgnoreAllDaemonSets: true, Timeout: passTimeout, EvictErrorRetryDelay: evictDelay,
		// DrainOptions.check refuses these cases instead, since its errors name our flags.
		Force: true, DeleteEmptyDirData: true,
	}
}

func (d *drainer) pass(ctx context.Context) error {
	n, err := d.client.Node(ctx, d.NodeName)
	if err != nil {
		return err
	}
	if n.Spec.Unschedulable && d.evicted {
		d.done = true
		return nil
	}
	if !n.Spec.Unschedulable || d.found == nil {
		d.found, d.evicted = nil, false
		if d.done, err = d.isOnlyNode(ctx, n); d.done || err != nil {
			return err
		}
	}
	if !n.Spec.Unschedulable {
		if _, err := d.pods(ctx); err != nil {
			return err
		}
		// The write is conditional, so that it cannot mark someone else's cordon as ours.
		if _, err := d.client.Apply(ctx, cluster.ChangeIfSame(n).Cordon()); apierrors.IsConflict(err) {
			return nil
		} else if err != nil {
			return err
		}
		d.recordEvent(corev1.EventTypeNormal, "Cordon", "Cordoned the node")
	}
	pods, err := d.pods(ctx)
	if err != nil {
		return err
	}
	if d.found == nil {
		d.found = map[types.UID]bool{}
		for _, p := range pods {
			d.found[p.UID] = true
		}
		if len(pods) > 0 {
			d.recordEvent(corev1.EventTypeNormal, "Drain", "Evicting "+podNames(pods))
		}
	}
	err = d.helper(ctx).DeleteOrEvictPods(pods)
	d.evicted = err == nil
	return err
}

// isOnlyNode reports whether the cluster has no other node, so that pods have nowhere to go.
func (d *drainer) isOnlyNode(ctx context.Context, n *corev1.Node) (bool, error) {
	if n.Annotations[cluster.Topology] != "SingleReplica" {
		nodes, err := d.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{Limit: 2})
		if err != nil {
			return false, fmt.Errorf("cannot count the nodes: %w", err)
		}
		if len(nodes.Items) > 1 || nodes.Continue != "" {
			return false, nil
		}
	}
	d.recordEvent(corev1.EventTypeNormal, "SkipDrain", "Not draining the cluster's only node")
	return true, nil
}

// pods lists those that are still to go.
func (d *drainer) pods(ctx context.Context) ([]corev1.Pod, error) {
	list, errs := d.helper(ctx).GetPodsForDeletion(d.NodeName)
	if len(errs) > 0 {
		return nil, fmt.Errorf("cannot list the node's pods: %w", errors.Join(errs...))
	}
	pods := slices.DeleteFunc(list.Pods(), func(p corev1.Pod) bool { return d.found != nil && !d.found[p.UID] })
	return pods, d.Draining.check(pods)
}

// refusedPods is an error that waiting does not mend.
type refusedPods struct{ error }

// check refuses pods whose eviction would lose more than the options allow.
func (o DrainOptions) check(pods []corev1.Pod) error {
	var bare, local []corev1.Pod
	for _, p := range pods {
		switch {
		case p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed || p.DeletionTimestamp != nil:
		case !o.Force && metav1.GetControllerOf(&p) == nil:
			bare = append(bare, p)
		case !o.DeleteEmptyDirData && slices.ContainsFunc(p.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil }):
			local = append(local, p)
		}
	}
	switch {
	case bare != nil:
		return refusedPods{fmt.Errorf("no controller would replace %s; delete it, or give the agent --drain-force", podNames(bare))}
	case local != nil:
		return refusedPods{fmt.Errorf("the emptyDir data of %s would be lost; delete it, or give the agent --drain-delete-emptydir-data", podNames(local))}
	}
	return nil
}

// explain names the pods that remain and what holds them. It is nil if it cannot tell.
func (d *drainer) explain(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, cluster.RequestTimeout)
	defer cancel()
	pods, err := d.pods(ctx)
	if err != nil || len(pods) == 0 || d.found == nil {
		return nil
	}
	var held []string
	for _, p := range pods[:min(len(pods), maxNamed)] {
		if budgets := d.budgets(ctx, &p); p.DeletionTimestamp != nil {
			held = append(held, podName(p)+" is still terminating")
		} else if len(budgets) > 0 {
			held = append(held, podName(p)+" is held by PodDisruptionBudget "+strings.Join(budgets, " and "))
		}
	}
	if len(held) == 0 {
		return nil
	}
	if more := len(pods) - len(held); more > 0 {
		held = append(held, fmt.Sprintf("%d more remain", more))
	}
	return errors.New(strings.Join(held, "; "))
}

// budgets names those that cover a pod.
func (d *drainer) budgets(ctx context.Context, p *corev1.Pod) (names []string) {
	list, err := d.client.PolicyV1().PodDisruptionBudgets(p.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	for _, b := range list.Items {
		if s, err := metav1.LabelSelectorAsSelector(b.Spec.Selector); err == nil && s.Matches(labels.Set(p.Labels)) {
			names = append(names, b.Namespace+"/"+b.Name)
		}
	}
	return names
}

// Undrain implements executor.Node. It lifts no cordon but ours.
func (a *Agent) Undrain(ctx context.Context) error {
	lifted := false
	_, err := a.client.Edit(ctx, a.NodeName, func(n *corev1.Node) *cluster.Change {
		if lifted = n.Annotations[cluster.Cordoned] != ""; lifted {
			return cluster.ChangeIfSame(n).Uncordon()
		}
		return nil
	})
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil:
		a.recordEvent(corev1.EventTypeWarning, "FailedToUncordon", capitalize(err.Error()))
	case lifted:
		a.recordEvent(corev1.EventTypeNormal, "Uncordon", "Uncordoned the node")
	}
	return err
}

func podName(p corev1.Pod) string { return "pod " + p.Namespace + "/" + p.Name }

func podNames(pods []corev1.Pod) string {
	var names []string
	for _, p := range pods {
		names = append(names, podName(p))
	}
	return shortlist.Join(names, maxNamed, ", ")
}
