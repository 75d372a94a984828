package derive

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/policy"
)

// deriveContainerd refuses a config in /etc/containerd that containerd would not
// read, because its unit names one elsewhere. Flatcar's names one under /usr.
func deriveContainerd(c *Context) {
	if c.Op == policy.Remove || path.Ext(c.Name) != ".toml" {
		return
	}
	service := unit.NewCatalog(c.Next).Load("containerd.service")
	config := containerdConfig(c.Next, service)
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

// containerdConfig gives the value of the unit's --config, or "" if it has none or it is not known.
func containerdConfig(v *hostview.View, service *unit.Unit) string {
	assignments := service.Words("Service", "Environment")
	for _, file := range service.Values("Service", "EnvironmentFile") {
		assignments = append(assignments, v.Directives(strings.TrimPrefix(file, "-"))...)
	}
	variables := map[string]string{}
	for _, assignment := range assignments {
		name, value, _ := strings.Cut(strings.Trim(assignment, `"'`), "=")
		variables[name] = strings.Trim(value, `"'`)
	}
	command := regexp.MustCompile(`\$(\w+|\{\w+\})`).ReplaceAllStringFunc(service.Value("Service", "ExecStart"),
		func(name string) string { return variables[strings.Trim(name, "${}")] })
	words := strings.FieldsFunc(command, func(r rune) bool { return strings.ContainsRune(" \t=\"'", r) })
	for i := 1; i < len(words); i++ {
		if words[i-1] == "--config" || words[i-1] == "-c" && path.Base(words[0]) == "containerd" {
			return words[i]
		}
	}
	return ""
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
