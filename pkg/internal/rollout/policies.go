package rollout

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/policy"
)

// RoleLabel picks the pools of a fragment or a policy.
const RoleLabel = "machineconfiguration.openshift.io/role"

// PackPolicies checks the policies that have no role and those that selects picks,
// and gives them as one List, or nil if there are none. They are sorted by kind
// and name, so that our kind overrides OpenShift's, and a later name an earlier one.
func PackPolicies(docs []config.Document, selects func(labels map[string]string) bool) ([]byte, error) {
	type object struct {
		Kind     string
		Metadata struct {
			Name   string
			Labels map[string]string
		}
		data []byte
	}
	var picked []object
	for _, doc := range docs {
		var o object
		var compact bytes.Buffer
		if err := cmp.Or(json.Unmarshal(doc.Data, &o), json.Compact(&compact, doc.Data)); err != nil {
			return nil, fmt.Errorf("cannot read policy %s: %w", doc.File, err)
		}
		if o.Metadata.Labels[RoleLabel] != "" && !selects(o.Metadata.Labels) {
			continue
		}
		if _, err := policy.Parse(doc.File, doc.Data); err != nil {
			return nil, err
		}
		o.data = compact.Bytes()
		picked = append(picked, o)
	}
	if len(picked) == 0 {
		return nil, nil
	}
	slices.SortStableFunc(picked, func(a, b object) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Metadata.Name, b.Metadata.Name))
	})
	var items [][]byte
	for _, o := range picked {
		items = append(items, o.data)
	}
	list := fmt.Appendf(nil, `{"apiVersion":"v1","kind":"List","items":[%s]}`, bytes.Join(items, []byte(",")))
	// Check the combination here, so that a list which each node would refuse reaches none.
	all, err := policy.Parse("of the pool", list)
	if err == nil {
		_, err = policy.Compose("", []*policy.Policy{all}, nil)
	}
	return list, err
}
