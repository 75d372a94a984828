package plan

import (
	"path"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
)

// placementKeys are the kubelet's settings that running pods do not take up.
var placementKeys = []string{
	"cpuManagerPolicy", "cpuManagerPolicyOptions", "memoryManagerPolicy", "reservedMemory", "reservedSystemCPUs",
	"topologyManagerPolicy", "topologyManagerScope", "cgroupDriver", "cgroupRoot", "cgroupsPerQOS",
}

// deriveKubelet reboots for a change in how the kubelet places pods.
func (c *cause) deriveKubelet() {
	if c.unreadable() {
		return
	}
	var settings [2]map[string]any
	for i, s := range []*side{c.old, c.next} {
		if text, _ := s.Read(c.change.Name); yaml.Unmarshal(text, &settings[i]) != nil {
			settings[i] = nil
		}
	}
	// An imagined host has a file of its own, and its cgroups work.
	unknown := c.facts.Imagined && (settings[0] == nil || settings[1] == nil) && !strings.HasSuffix(path.Dir(c.change.Name), ".d")
	for _, key := range placementKeys {
		if !reflect.DeepEqual(settings[0][key], settings[1][key]) && (!unknown || !strings.HasPrefix(key, "cgroup")) {
			c.reboot("running pods do not take up a new " + key)
		}
	}
}
