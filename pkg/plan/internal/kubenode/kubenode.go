// Package kubenode reads how a host runs its kubelet and its container runtime, and
// gives the files that bring a config's kubelet settings and image mirrors about there.
//
// It goes by the host's units and their files alone. What a host could not do as
// it is declared is an error, so that no setting is lost.
package kubenode

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

// Host is a host as an update leaves it, less the files that this package has given it before.
type Host struct {
	*hostview.View
	// Units is nil unless the host is running.
	Units model.Units
	// Incomplete is set if the host may have programs that View lacks.
	Incomplete bool
}

// Result is what a host needs for one part of a config.
type Result struct {
	Files                 []model.GeneratedFile
	Warnings, Assumptions []string
}

// generator fills in a Result.
type generator struct {
	Host
	Result
	config  *config.Resolved
	catalog *unit.Catalog
}

func newGenerator(h Host, c *config.Resolved) *generator {
	return &generator{Host: h, config: c, catalog: unit.NewCatalog(h.View)}
}

// header begins each file that is generated whole.
const header = "# Written by mcagent. Edits are undone.\n"

// IsLeftOver reports whether a file is one that this package has made, and that a release of the host has left.
func IsLeftOver(v *hostview.View, file string) bool {
	if v.Lstat(file).Type != model.File {
		return false
	}
	text, _ := v.Read(file)
	return strings.HasPrefix(string(text), header)
}

// write adds a file. Something of another's at its path would be lost, so that is an error.
func (g *generator) write(file, text string) error {
	if g.Lstat(file).Type != model.Absent && !IsLeftOver(g.View, file) || model.FindEntry(g.config, file) != nil {
		return fmt.Errorf("it needs %s, which the host or the config has already; remove that file first", file)
	}
	g.Files = append(g.Files, model.GeneratedFile{Path: file, Text: header + text})
	return nil
}

// inUse returns those of some units that are installed. If that is several, it
// leaves out those that neither run nor start at boot, unless none does.
func (g *generator) inUse(names ...string) []string {
	installed := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !g.catalog.Load(name).Exists() })
	if len(installed) < 2 {
		return installed
	}
	used := slices.DeleteFunc(slices.Clone(installed), func(name string) bool { return len(g.catalog.WantedBy(name)) == 0 && !g.runs(name) })
	if len(used) == 0 {
		return installed
	}
	return used
}

func (g *generator) runs(name string) bool {
	if g.Units == nil {
		return false
	}
	// The later stages ask too, and report a failure.
	active, _ := g.Units.Active()
	return slices.Contains(active, name)
}
