package rollout

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/mcagent/mcagent/pkg/internal/document"
)

// MistypedLabel finds a label of a node that is a typo away from one that p's
// nodeSelector asks for. A key or a value that one of all names is taken as meant.
// Both results are empty if there is none.
func (p *Pool) MistypedLabel(nodeLabels map[string]string, all []*Pool) (has, wanted string) {
	named := map[string]bool{}
	for _, pool := range all {
		requirements, _ := pool.Nodes.Requirements()
		for _, r := range requirements {
			named[r.Key()] = true
			for _, value := range r.ValuesUnsorted() {
				named[r.Key()+"="+value] = true
			}
		}
	}
	requirements, _ := p.Nodes.Requirements()
	for _, r := range requirements {
		if r.Matches(labels.Set(nodeLabels)) {
			continue
		}
		if value, ok := nodeLabels[r.Key()]; ok {
			for _, asked := range r.Values().List() {
				if has = r.Key() + "=" + value; !named[has] && document.OneEditApart(value, asked) {
					return has, r.Key() + "=" + asked
				}
			}
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(nodeLabels)) {
			if !named[key] && document.OneEditApart(key, r.Key()) {
				return key, r.Key()
			}
		}
	}
	return "", ""
}
