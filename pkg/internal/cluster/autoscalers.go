package cluster

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The annotations that keep cluster-autoscaler and Karpenter from removing a node.
const (
	ScaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	DoNotDisrupt      = "karpenter.sh/do-not-disrupt"
)

// ScaleDownBlocked lists, with commas, those of the autoscalers' annotations that are ours to take back.
const ScaleDownBlocked = own + "scaleDownBlocked"

var autoscalerAnnotations = []string{ScaleDownDisabled, DoNotDisrupt}

func ownsAnnotation(n *corev1.Node, key string) bool {
	return n.Annotations[key] == "true" && slices.Contains(strings.Split(n.Annotations[ScaleDownBlocked], ","), key)
}

// BlockScaleDown is the change that sets those of the autoscalers' annotations that n lacks. It is nil if n has all.
func BlockScaleDown(n *corev1.Node) *Change {
	change, adds := ChangeIfSame(n), false
	var ours []string
	for _, key := range autoscalerAnnotations {
		if _, has := n.Annotations[key]; !has || ownsAnnotation(n, key) {
			change.Set(key, "true")
			ours, adds = append(ours, key), adds || !has
		}
	}
	if !adds {
		return nil
	}
	return change.Set(ScaleDownBlocked, strings.Join(ours, ","))
}

// AllowScaleDown takes back what BlockScaleDown set, unless someone has changed it. The change must be conditional on n.
func (c *Change) AllowScaleDown(n *corev1.Node) *Change {
	for _, key := range autoscalerAnnotations {
		if ownsAnnotation(n, key) {
			c.Set(key, "")
		}
	}
	return c.Set(ScaleDownBlocked, "")
}
