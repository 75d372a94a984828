package derive

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mcagent/mcagent/pkg/internal/document"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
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

// deriveKubelet reboots for a change in how the kubelet places pods, in a file of
// flags or of settings. The rule itself restarts the kubelet for any other change.
func deriveKubelet(c *Context) {
	if MovesPods(c.Old.Directives(c.Name), c.Next.Directives(c.Name)) {
		c.reboot("running pods do not take up its new flags")
	}
	old, next := placement(c.Old, c.Name), placement(c.Next, c.Name)
	// Where no config gives the main file, an imagined host has its own. Its
	// cgroup settings work with its runtime, so a config cannot mean other ones.
	unknown := c.Imagined && (old == nil || next == nil) && !strings.HasSuffix(path.Dir(c.Name), ".d")
	for _, key := range placementKeys {
		if old[key] != next[key] && (!unknown || !strings.HasPrefix(key, "cgroup")) {
			c.reboot("running pods do not take up a new " + key)
		}
	}
}

// placement gives a file's placementKeys as JSON, or nil if it is no YAML mapping.
func placement(v *hostview.View, file string) map[string]string {
	text, _ := v.Read(file)
	docs, err := document.Parse(file, text)
	if err != nil || len(docs) == 0 || docs[0].Kind != document.Map {
		return nil
	}
	settings := map[string]string{}
	for _, n := range docs[0].Kids {
		if n.Kind != document.Null && slices.Contains(placementKeys, n.Key) {
			settings[n.Key] = string(n.JSON())
		}
	}
	return settings
}

// MovesPods reports whether two versions of the kubelet's flags place pods differently.
func MovesPods(old, next []string) bool {
	var flags [2][]string
	for i, lines := range [][]string{old, next} {
		for _, flag := range placementFlag().FindAllString(strings.Join(lines, " "), -1) {
			flags[i] = append(flags[i], strings.NewReplacer(" ", "=", `"`, "", "'", "").Replace(flag))
		}
		slices.Sort(flags[i])
	}
	return !slices.Equal(flags[0], flags[1])
}
