package cluster

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/rollout"
)

// Bundle is a config as a node gets it.
type Bundle struct {
	Name string `json:"name"`
	// Config is a MachineConfig, and Policies a List or nothing.
	Config   json.RawMessage `json:"config"`
	Policies string          `json:"policies,omitempty"`
}

// NewBundle packs a MachineConfig. A render carries its policies. For any other
// config, those of its role are picked from what list gives.
func NewBundle(c *unstructured.Unstructured, list func() ([]*unstructured.Unstructured, error)) (b Bundle, err error) {
	b = Bundle{Name: c.GetName(), Policies: statusOf(c).Policies}
	if b.Config, err = json.Marshal(document(c)); err != nil || c.GetLabels()[PoolLabel] != "" {
		return b, err
	}
	all, err := list()
	if err != nil {
		return b, err
	}
	sameRole := func(labels map[string]string) bool {
		return labels[rollout.RoleLabel] == c.GetLabels()[rollout.RoleLabel]
	}
	b.Policies, err = packPolicies(all, sameRole)
	return b, err
}

// Open parses the bundle.
func (b Bundle) Open() (*config.Config, []config.Document, error) {
	input, err := config.Parse([]config.InputFile{{Name: "machineconfig/" + b.Name, Data: b.Config}}, config.LoadOptions{})
	if err != nil {
		return nil, nil, err
	}
	merged, err := config.Merge(input.Fragments)
	if err != nil {
		return nil, nil, err
	}
	merged.Name = b.Name
	if b.Policies == "" {
		return merged, nil, nil
	}
	return merged, []config.Document{{APIVersion: "v1", Kind: "List", File: "cluster", Data: []byte(b.Policies)}}, nil
}
