package cluster

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mcagent/mcagent/test/rig"
)

func TestANodeKeepsTheValuesOfItsAssignment(t *testing.T) {
	n := &corev1.Node{}
	n.Name, n.Labels = "a", map[string]string{"site": "fra", "unread": "1"}
	n.Annotations = map[string]string{VarPrefix + "ip": "old"}
	for key, value := range Assign(n, "render", time.Now()).SetValues(n, "render", "labels.site,vars.ip").patch.Metadata.Annotations {
		if value != nil {
			n.Annotations[key] = *value
		}
	}
	n.Labels["unread"] = "2"
	rig.Equal(t, "a change, after one of a label that nothing reads", RolloutNode(n).ValuesChanged, false)

	n.Annotations[VarPrefix+"ip"] = "new"
	rig.Equal(t, "a change, after one of a var", RolloutNode(n).ValuesChanged, true)
	rig.Equal(t, "the var that the agent uses", ValuesFor(n, "render").Vars["ip"], "old")
	rig.Equal(t, "the var for a config that was set by hand", ValuesFor(n, "other").Vars["ip"], "new")
}
