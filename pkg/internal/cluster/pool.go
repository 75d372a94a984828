package cluster

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mcagent/mcagent/pkg/internal/rollout"
)

// Pool is a MachineConfigPool, as far as we read it.
type Pool struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              PoolSpec   `json:"spec"`
	Status            PoolStatus `json:"status"`
}

// PoolSpec is what the operator wants, and the render that the controller made of it.
type PoolSpec struct {
	rollout.Spec  `json:",inline"`
	Configuration Configuration `json:"configuration"`
	// These are OpenShift's, and are read only to say that they have no effect.
	PinnedImageSets []corev1.LocalObjectReference `json:"pinnedImageSets,omitempty"`
	OSImageStream   corev1.LocalObjectReference   `json:"osImageStream"`
}

// Configuration names a render and its fragments.
type Configuration struct {
	Name   string                   `json:"name,omitempty"`
	Source []corev1.ObjectReference `json:"source,omitempty"`
}

// PoolStatus is the controller's report.
type PoolStatus struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// ObservedInputs is the version of the inputs that the status speaks of.
	ObservedInputs string `json:"observedInputs,omitempty"`
	// Configuration is the last render that the whole pool reached.
	Configuration  Configuration `json:"configuration"`
	rollout.Counts `json:",inline"`
	Conditions     []metav1.Condition `json:"conditions,omitempty"`
}

// The types of a pool's conditions.
const (
	PoolUpdated        = "Updated"
	PoolUpdating       = "Updating"
	PoolDegraded       = "Degraded"
	PoolNodeDegraded   = "NodeDegraded"
	PoolRenderDegraded = "RenderDegraded"
	// PoolRolledBack is there only while it is true.
	PoolRolledBack = "RolledBack"
)

// The reasons of a pool's Updated condition, besides each [rollout.Cause].
const (
	ReasonComplete     = "Complete"
	ReasonRendering    = "Rendering"
	ReasonRenderFailed = "RenderFailed"
	ReasonNoFragments  = "NoFragments"
)

// Reference names the pool as the subject of an Event.
func (p *Pool) Reference() *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: Pools.GroupVersion().String(), Kind: KindPool, Name: p.Name, UID: p.UID}
}

// readPool always returns a Pool that has a name. Its rules are nil if there is an error.
func readPool(o *unstructured.Unstructured) (*Pool, *rollout.Pool, error) {
	p := &Pool{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, p); err != nil {
		p.Name, p.UID, p.ResourceVersion, p.Generation = o.GetName(), o.GetUID(), o.GetResourceVersion(), o.GetGeneration()
		status, _, _ := unstructured.NestedMap(o.Object, "status")
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(status, &p.Status) // a bad status is rewritten
		return p, nil, fmt.Errorf("cannot read pool %s: %w", p.Name, err)
	}
	rules, err := rollout.NewPool(p.Name, p.Spec.Spec)
	if err == nil {
		rules.Labels = p.Labels
	}
	return p, rules, err
}

// PatchPool sends a JSON merge patch, and returns the pool as it then is.
func (c *Client) PatchPool(ctx context.Context, name string, patch []byte) (*unstructured.Unstructured, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	pool, err := c.Custom.Resource(Pools).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot update pool %s: %w", name, err)
	}
	return pool, nil
}
