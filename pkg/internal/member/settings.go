package member

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Settings are the fields of a pool that its agents act on.
type Settings struct {
	Drain      Drain      `json:"drain,omitzero"`
	HealthGate HealthGate `json:"healthGate,omitzero"`
}

// Drain says how a node is drained. A field that is nil is left to the agent's flag.
type Drain struct {
	Timeout            *metav1.Duration `json:"timeout,omitempty"`
	Force              *bool            `json:"force,omitempty"`
	DeleteEmptyDirData *bool            `json:"deleteEmptyDirData,omitempty"`
	// WaitFor picks pods that are never evicted.
	WaitFor *metav1.LabelSelector `json:"waitFor,omitempty"`
}

// WaitsFor reports whether WaitFor picks a pod with these labels.
func (d Drain) WaitsFor(podLabels map[string]string) bool { return picks(d.WaitFor, podLabels) }

// HealthGate is what must hold on a node after an update.
type HealthGate struct {
	PodsReady []PodGate `json:"podsReady,omitempty"`
}

// PodGate picks pods that must be Ready.
type PodGate struct {
	Namespace string                `json:"namespace"`
	Selector  *metav1.LabelSelector `json:"selector"`
}

// Picks reports whether the gate's selector picks a pod with these labels.
func (g PodGate) Picks(podLabels map[string]string) bool { return picks(g.Selector, podLabels) }

// String names the gate, in messages and in a host's journal.
func (g PodGate) String() string {
	return fmt.Sprintf("%s in namespace %s", metav1.FormatLabelSelector(g.Selector), g.Namespace)
}

// Selector checks and converts s. One that is missing or empty picks nothing.
func Selector(s *metav1.LabelSelector) (labels.Selector, error) {
	if s == nil || len(s.MatchLabels)+len(s.MatchExpressions) == 0 {
		return labels.Nothing(), nil
	}
	return metav1.LabelSelectorAsSelector(s)
}

// picks is for a selector that has been checked.
func picks(s *metav1.LabelSelector, set map[string]string) bool {
	checked, err := Selector(s)
	return err == nil && checked.Matches(labels.Set(set))
}

// Check returns the first field that is wrong, and why.
func (s Settings) Check() (field string, err error) {
	if t := s.Drain.Timeout; t != nil && t.Duration <= 0 {
		return "drain.timeout", errors.New("it must be above zero")
	}
	if _, err := Selector(s.Drain.WaitFor); err != nil {
		return "drain.waitFor", err
	}
	for i, gate := range s.HealthGate.PodsReady {
		field = fmt.Sprintf("healthGate.podsReady[%d]", i)
		if gate.Namespace == "" || gate.Selector == nil || len(gate.Selector.MatchLabels)+len(gate.Selector.MatchExpressions) == 0 {
			return field, errors.New("it needs a namespace, and a selector that is not empty")
		}
		if _, err := Selector(gate.Selector); err != nil {
			return field + ".selector", err
		}
	}
	return "", nil
}

// ClusterOnly names the fields that are set and are about pods.
func (s Settings) ClusterOnly() (names []string) {
	add := func(name string, set bool) {
		if set {
			names = append(names, name)
		}
	}
	add("drain.force", s.Drain.Force != nil)
	add("drain.deleteEmptyDirData", s.Drain.DeleteEmptyDirData != nil)
	add("drain.waitFor", s.Drain.WaitFor != nil)
	add("healthGate.podsReady", len(s.HealthGate.PodsReady) > 0)
	return names
}
