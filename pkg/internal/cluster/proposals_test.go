package cluster

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mcagent/mcagent/pkg/internal/rollout"
	"github.com/mcagent/mcagent/test/rig"
)

func TestAProposalReachesOnlyItsNodesUntilItExpiresAndIsNoFragment(t *testing.T) {
	start, o := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), &Objects{}
	propose := func(id string, nodes ...string) {
		render := &Render{Object: &unstructured.Unstructured{}}
		render.Object.SetLabels(map[string]string{PoolLabel: "worker"})
		for _, p := range NewProposals(id, render, nodes, time.Minute) {
			p.SetCreationTimestamp(metav1.NewTime(start.Add(time.Duration(len(o.Configs)) * time.Second)))
			rig.Equal(t, "the proposal's pool", p.GetLabels()[PoolLabel], "")
			o.Configs = append(o.Configs, p)
		}
	}
	asked := func(node string, after time.Duration) (ids string) {
		for _, r := range o.Previews(start.Add(after)).Requests[node] {
			ids += r.ID
		}
		return ids
	}
	propose("e", "one", "two")
	for _, id := range []string{"d", "c", "b", "a"} {
		propose(id, "one")
	}
	rig.Equal(t, "what a node with too many is asked", asked("one", 0), "edcb")
	rig.Equal(t, "what another is asked", asked("two", 0), "e")
	rig.Equal(t, "what it is asked once the first has expired", asked("one", time.Minute), "dcba")
	later := o.Previews(start.Add(time.Minute))
	rig.Equal(t, "the expired proposals", len(later.Expired), 1)
	rig.Equal(t, "the next expiry", later.NextExpiry.Sub(start), 61*time.Second)
	rig.Equal(t, "the fragments of a pool that selects all", len(o.InputsOf(&Group{Rules: rollout.Everything("all")}).Fragments), 0)

	var many []string
	for i := range 2500 {
		many = append(many, fmt.Sprint("n", i))
	}
	propose("z", many...)
	rig.Equal(t, "what the last of many is asked", asked("n2499", 0), "z")
}
