package cluster

import (
	"encoding/json"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/mcagent/mcagent/pkg/config"
)

const (
	// VarPrefix begins the annotations of a Node that are its .vars in a template.
	VarPrefix = "vars." + own
	// Values is the annotation in which the controller records, with each assignment, the
	// values that the config reads of the node. The agent uses these and not the Node's
	// own, so that an edit of a label reaches the host only in its turn.
	Values = own + "values"
)

// assignedValues is the JSON of the annotation Values.
type assignedValues struct {
	// Config tells whether desiredConfig has since been set by hand.
	Config string            `json:"config"`
	Inputs config.HostInputs `json:"inputs"`
	config.Host
}

// ValuesOf returns the values that a node has now.
func ValuesOf(n *corev1.Node) config.Host {
	h := config.Host{Name: n.Name, Labels: n.Labels, Vars: map[string]string{}}
	for key, value := range n.Annotations {
		if name, ok := strings.CutPrefix(key, VarPrefix); ok {
			h.Vars[name] = value
		}
	}
	return h
}

// ValuesFor returns the values with which n is to resolve a config: those that came
// with its assignment, or else those that it has now.
func ValuesFor(n *corev1.Node, name string) config.Host {
	if assigned := assignedValuesOf(n); assigned.Config == name && assigned.Inputs != "" {
		return assigned.Host
	}
	return ValuesOf(n)
}

func assignedValuesOf(n *corev1.Node) (v assignedValues) {
	if text := n.Annotations[Values]; text != "" {
		_ = json.Unmarshal([]byte(text), &v) // A bad one reads as none.
	}
	return v
}

// valuesChanged reports whether a value that n's desired config reads has changed since the assignment.
func valuesChanged(n *corev1.Node) bool {
	assigned := assignedValuesOf(n)
	if assigned.Inputs == "" || assigned.Config != n.Annotations[DesiredConfig] {
		return false
	}
	now := assigned.Inputs.Of(ValuesOf(n))
	return !maps.Equal(now.Labels, assigned.Labels) || !maps.Equal(now.Vars, assigned.Vars)
}

// SetValues records the values of n that a config with these inputs reads.
func (c *Change) SetValues(n *corev1.Node, name string, inputs config.HostInputs) *Change {
	if inputs == "" {
		return c.Set(Values, "")
	}
	return c.Set(Values, string(toJSON(assignedValues{name, inputs, inputs.Of(ValuesOf(n))})))
}
