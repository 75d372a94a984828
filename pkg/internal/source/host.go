package source

import (
	"maps"
	"os"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/host"
)

// HostValues returns the values of a host that has no server or cluster to give them.
// Of several given, a later one wins key by key. The name defaults to the host name.
func HostValues(h *host.Host, given ...config.Host) *config.Host {
	values := &config.Host{Name: hostName(h), Labels: map[string]string{}, Vars: map[string]string{}}
	for _, g := range given {
		if g.Name != "" {
			values.Name = g.Name
		}
		maps.Copy(values.Labels, g.Labels)
		maps.Copy(values.Vars, g.Vars)
	}
	return values
}

// hostName is empty if it is not known. The kernel's name is this process's own, so
// a tree or a mounted root has only its file.
func hostName(h *host.Host) string {
	if h.Dir() == "/" {
		name, _ := os.Hostname()
		return name
	}
	data, _ := h.ReadFile("/etc/hostname")
	for line := range strings.Lines(string(data)) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			return line
		}
	}
	return ""
}
