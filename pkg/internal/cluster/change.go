package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/mcagent/mcagent/pkg/internal/rollout"
)

// Change is one atomic write to a Node. A change with a condition goes to the
// Node's status, which can carry annotations but no cordon or taint.
type Change struct {
	node  string
	patch struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion,omitempty"`
			Annotations     map[string]*string `json:"annotations,omitempty"`
		} `json:"metadata"`
		Spec struct {
			Unschedulable *bool          `json:"unschedulable,omitempty"`
			Taints        []corev1.Taint `json:"taints,omitzero"`
		} `json:"spec,omitzero"`
		Status struct {
			Conditions []conditionPatch `json:"conditions"`
		} `json:"status,omitzero"`
	}
}

type conditionPatch struct {
	corev1.NodeCondition
	Directive string `json:"$patch,omitempty"`
}

// ChangeNode begins a change that applies whatever state the node is in.
func ChangeNode(name string) *Change {
	c := &Change{node: name}
	c.patch.Metadata.Annotations = map[string]*string{}
	return c
}

// ChangeIfSame begins a change that fails with a conflict if n is out of date.
func ChangeIfSame(n *corev1.Node) *Change {
	c := ChangeNode(n.Name)
	c.patch.Metadata.ResourceVersion = n.ResourceVersion
	return c
}

// Set sets an annotation. An empty value removes it.
func (c *Change) Set(annotation, value string) *Change {
	c.patch.Metadata.Annotations[annotation] = nil
	if value != "" {
		c.patch.Metadata.Annotations[annotation] = &value
	}
	return c
}

// SetControls writes all of a node's controls. The change must be conditional.
func (c *Change) SetControls(controls rollout.Controls) *Change {
	value := map[bool]string{true: "true"}
	return c.Set(Paused, value[controls.Paused]).Set(Skipped, value[controls.Skipped]).Set(RetryWanted, value[controls.RetryWanted])
}

// Cordon cordons the node, and marks the cordon as ours.
func (c *Change) Cordon() *Change {
	c.patch.Spec.Unschedulable = new(true)
	return c.Set(Cordoned, "true")
}

// Uncordon lifts the cordon and our mark.
func (c *Change) Uncordon() *Change {
	c.patch.Spec.Unschedulable = new(false)
	return c.Set(Cordoned, "")
}

// LiftStartupTaint leaves n's other taints. The change must be conditional on n.
func (c *Change) LiftStartupTaint(n *corev1.Node) *Change {
	c.patch.Spec.Taints = slices.DeleteFunc(append([]corev1.Taint{}, n.Spec.Taints...), isStartupTaint)
	return c
}

// SetCondition sets our condition.
func (c *Change) SetCondition(condition corev1.NodeCondition) *Change {
	condition.Type = NodeCondition
	c.patch.Status.Conditions = []conditionPatch{{NodeCondition: condition}}
	return c
}

// RemoveCondition removes our condition.
func (c *Change) RemoveCondition() *Change {
	c.patch.Status.Conditions = []conditionPatch{{corev1.NodeCondition{Type: NodeCondition}, "delete"}}
	return c
}

// Apply writes a change, and returns the node as it then is.
func (c *Client) Apply(ctx context.Context, change *Change) (*corev1.Node, error) {
	data, err := json.Marshal(change.patch)
	if err != nil {
		return nil, err
	}
	var subresources []string
	if change.patch.Status.Conditions != nil {
		subresources = []string{"status"}
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	n, err := c.CoreV1().Nodes().Patch(ctx, change.node, types.StrategicMergePatchType, data, metav1.PatchOptions{}, subresources...)
	if err != nil {
		return nil, fmt.Errorf("cannot update node %s: %w", change.node, err)
	}
	return n, nil
}

// Node reads a node afresh.
func (c *Client) Node(ctx context.Context, name string) (*corev1.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	n, err := c.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot read node %s: %w", name, err)
	}
	return n, nil
}

// Edit reads a node afresh and applies the change that decide returns, if any.
// It begins again after a conflict, and returns the node as it ends up.
func (c *Client) Edit(ctx context.Context, name string, decide func(*corev1.Node) *Change) (n *corev1.Node, err error) {
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() (err error) {
		if n, err = c.Node(ctx, name); err != nil {
			return err
		}
		if change := decide(n); change != nil {
			n, err = c.Apply(ctx, change)
		}
		return err
	})
	return n, err
}
