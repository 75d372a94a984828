package plan

import (
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/mcagent/mcagent/pkg/internal/unit"
)

// placementKeys are the kubelet's settings that running pods do not take up.
var placementKeys = []string{
	"cpuManagerPolicy", "cpuManagerPolicyOptions", "memoryManagerPolicy", "reservedMemory", "reservedSystemCPUs",
	"topologyManagerPolicy", "topologyManagerScope", "cgroupDriver", "cgroupRoot", "cgroupsPerQOS",
}

// placementFlag matches the flags that stand for placementKeys, with their values.
var placementFlag = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`--(?:cpu-manager-policy(?:-options)?|memory-manager-policy|reserved-memory|reserved-cpus|` +
		`topology-manager-(?:policy|scope)|cgroup-driver|cgroup-root|cgroups-per-qos)[= ]["']?[^\s"']*`)
})

// movesPods reports whether two versions of the kubelet's flags place pods differently.
func movesPods(old, next []string) bool {
	var flags [2][]string
	for i, lines := range [][]string{old, next} {
		for _, flag := range placementFlag().FindAllString(strings.Join(lines, " "), -1) {
			flags[i] = append(flags[i], strings.NewReplacer(" ", "=", `"`, "", "'", "").Replace(flag))
		}
		slices.Sort(flags[i])
	}
	return !slices.Equal(flags[0], flags[1])
}

func flagsOf(u *unit.Unit) []string {
	return strings.Fields(strings.Join(slices.Concat(u.Values("Service", "Environment"), u.Values("Service", "ExecStart")), " "))
}

// deriveKubelet reboots for a change in how the kubelet places pods.
func (c *cause) deriveKubelet() {
	if c.unreadable() {
		return
	}
	if movesPods(c.old.directives(c.change.Name), c.next.directives(c.change.Name)) {
		c.reboot("running pods do not take up its new flags")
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
