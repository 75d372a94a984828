package cluster

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/mcagent/mcagent/pkg/internal/rollout"
)

// PoolSettings is the annotation in which the controller gives a node its pool's drain and healthGate.
const PoolSettings = own + "poolSettings"

// FormatSettings gives the value of PoolSettings, which is empty for a pool that sets nothing.
func FormatSettings(s rollout.NodeSettings) string {
	if len(s.Fields()) == 0 {
		return ""
	}
	return string(toJSON(s))
}

// SettingsOf reads the settings that a node was given.
func SettingsOf(n *corev1.Node) (s rollout.NodeSettings, err error) {
	if text := n.Annotations[PoolSettings]; text != "" {
		if err := json.Unmarshal([]byte(text), &s); err != nil {
			return s, fmt.Errorf("cannot read the node's annotation %s; remove it: %w", PoolSettings, err)
		}
	}
	return s, nil
}
