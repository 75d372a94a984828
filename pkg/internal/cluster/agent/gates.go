package agent

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
	"github.com/mcagent/mcagent/pkg/internal/member"
)

// checkGates checks those of the pool's health gates that the node passed before the update.
func (a *Agent) checkGates(ctx context.Context, passedBefore []string) error {
	n, err := a.client.Node(ctx, a.NodeName)
	if err != nil {
		return err
	}
	settings, err := cluster.InstructionsOf(n)
	if err != nil {
		return err
	}
	for _, gate := range settings.HealthGate.PodsReady {
		if !slices.Contains(passedBefore, gate.String()) {
			continue
		}
		pods, err := a.gatePods(ctx, gate)
		if err != nil {
			return err
		}
		if err := allReady(gate, pods); err != nil {
			return err
		}
	}
	return nil
}

// gatePods lists the node's pods in a gate's namespace.
func (a *Agent) gatePods(ctx context.Context, gate member.PodGate) ([]corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, cluster.RequestTimeout)
	defer cancel()
	list, err := a.client.CoreV1().Pods(gate.Namespace).List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", a.NodeName).String()})
	if err != nil {
		return nil, fmt.Errorf("cannot list the pods of the health gate %s: %w", gate, err)
	}
	return list.Items, nil
}

// allReady checks that a gate picks a pod that is to go on running, and that each such pod is Ready.
func allReady(gate member.PodGate, pods []corev1.Pod) error {
	pods = slices.DeleteFunc(slices.Clone(pods), func(p corev1.Pod) bool {
		return !gate.Picks(p.Labels) || finished(p) || p.DeletionTimestamp != nil
	})
	if len(pods) == 0 {
		return fmt.Errorf("the health gate %s finds no pod on the node", gate)
	}
	if pods = slices.DeleteFunc(pods, isReady); len(pods) > 0 {
		return fmt.Errorf("the health gate %s finds %s not ready", gate, podNames(pods))
	}
	return nil
}

func isReady(p corev1.Pod) bool {
	return slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
