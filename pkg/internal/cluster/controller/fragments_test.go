package controller

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
	"github.com/mcagent/mcagent/test/rig"
	"github.com/mcagent/mcagent/test/rig/fakecluster"
)

func TestAFragmentIsNotReadyWhileAPoolThatHasComeToSelectItRenders(t *testing.T) {
	h := newHarness(t)
	h.Put(fakecluster.Config("extra", "gpu"))
	ready := func() string {
		c := meta.FindStatusCondition(cluster.FragmentStatusOf(h.read().Config("extra")).Conditions, cluster.Ready)
		return string(c.Status) + " " + c.Reason
	}
	h.run()
	rig.Equal(t, "with no pool", ready(), "True NotSelected")

	_, err := h.client.PatchPool(t.Context(), "worker", []byte(`{"spec": {"machineConfigSelector": {"matchLabels": {"machineconfiguration.openshift.io/role": "gpu"}}}}`))
	rig.Must(t, err)
	rig.Must(t, h.round(h.read()))
	rig.Equal(t, "while the pool renders", ready(), "False Rendering")
}
