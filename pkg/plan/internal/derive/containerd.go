package derive

import (
	"path"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/kubenode"
	"github.com/mcagent/mcagent/pkg/policy"
)

// deriveContainerd refuses a config in /etc/containerd that containerd would not
// read, because its unit names one elsewhere. Flatcar's names one under /usr.
func deriveContainerd(c *Context) {
	if c.Op == policy.Remove || path.Ext(c.Name) != ".toml" {
		return
	}
	service := unit.NewCatalog(c.Next).Load("containerd.service")
	config := kubenode.ContainerdConfig(c.Next, service)
	if !path.IsAbs(config) || hostview.Within(c.Next.Real(config), c.Next.Real("/etc/containerd")) || !c.Next.Exists(config) {
		return
	}
	// The unit may build its config from this one before it starts.
	named := slices.ContainsFunc(service.Settings, func(s unit.Setting) bool { return strings.Contains(s.Value, "/etc/containerd") })
	if !named && !containerdImports(c.Next, config, c.Name) {
		c.Refuse("containerd would not read it, since containerd.service names " + config + "; declare a drop-in for that unit with " +
			"ExecStart= and ExecStart=/usr/bin/containerd --config /etc/containerd/config.toml")
	}
}

// containerdImports reports whether a config may take in a file. One that imports
// anything from /etc/containerd may reach the rest through that.
func containerdImports(v *hostview.View, config, file string) bool {
	var parsed struct {
		Imports []string `toml:"imports"`
	}
	text, _ := v.Read(config)
	return toml.Unmarshal(text, &parsed) != nil || slices.ContainsFunc(parsed.Imports, func(pattern string) bool {
		matches, _ := path.Match(pattern, file)
		return matches || hostview.Within(pattern, "/etc/containerd") && path.Dir(file) != "/etc/containerd"
	})
}
