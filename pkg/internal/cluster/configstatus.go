package cluster

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// The types of the conditions that kstatus reads, and with it Flux and Helm.
// On each pool and each fragment, exactly one of them is true.
const (
	Ready       = "Ready"
	Reconciling = "Reconciling"
	Stalled     = "Stalled"
)

// FragmentStatus is the controller's report on a MachineConfig that is no render.
type FragmentStatus struct {
	ObservedGeneration int64              `json:"observedGeneration"`
	Conditions         []metav1.Condition `json:"conditions"`
}

// HasFragmentStatus reports whether a MachineConfig's status is the controller's to write. That of
// a render is part of the config, and so is that of a copy of a render, which may be assigned by hand.
func HasFragmentStatus(c *unstructured.Unstructured) bool {
	return !IsRender(c) && statusOf(c) == renderStatus{}
}

// FragmentStatusOf returns a fragment's status. It is zero if it cannot be read.
func FragmentStatusOf(c *unstructured.Unstructured) (status FragmentStatus) {
	fields, _, _ := unstructured.NestedMap(c.Object, "status")
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &status) != nil {
		return FragmentStatus{}
	}
	return status
}

// CheckFragment returns the error, if any, that a MachineConfig has by itself. It fetches nothing.
func CheckFragment(c *unstructured.Unstructured) error {
	_, err := Inputs{}.parse(c)
	return err
}

// SetFragmentConditions writes a fragment's status, and returns its new resource
// version. It fails if the fragment has changed since it was read.
func (c *Client) SetFragmentConditions(ctx context.Context, fragment *unstructured.Unstructured, conditions []metav1.Condition) (string, error) {
	// The kind has no status subresource, since that would drop the status of each
	// render as it is created. So this very write raises the generation.
	status := FragmentStatus{ObservedGeneration: fragment.GetGeneration() + 1}
	for _, condition := range conditions {
		condition.ObservedGeneration = status.ObservedGeneration
		status.Conditions = append(status.Conditions, condition)
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":%s}`, fragment.GetResourceVersion(), toJSON(status))
	written, err := c.Custom.Resource(MachineConfigs).Patch(ctx, fragment.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return "", fmt.Errorf("cannot write the status of %s: %w", KindAndName(fragment), err)
	}
	return written.GetResourceVersion(), nil
}
