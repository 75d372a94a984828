package rollout

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/policy"
)

// Change names one thing that two renders declare differently.
type Change struct {
	Kind policy.Kind `json:"kind"`
	// Name is a path, or that of a unit, a user, a group, a package or a mirrored source. The OS's parts have none.
	Name string    `json:"name,omitempty"`
	Op   policy.Op `json:"op"`
}

// The kinds of change that only a render has. On a host they become files.
const (
	kindKubeletConfig policy.Kind = "kubeletConfig"
	kindMirrors       policy.Kind = "mirrors"
)

// Compare lists what differs between two renders, with the paths last since they may be many.
// from is nil for a pool's first render. It looks at no host, so it is no plan.
func Compare(from, to *config.Resolved) (changes []Change) {
	before, after := meanings(from), meanings(to)
	for c, meaning := range after {
		if old, ok := before[c]; !ok {
			changes = append(changes, Change{c.Kind, c.Name, policy.Add})
		} else if old != meaning {
			changes = append(changes, Change{c.Kind, c.Name, policy.Modify})
		}
	}
	for c := range before {
		if _, ok := after[c]; !ok {
			changes = append(changes, Change{c.Kind, c.Name, policy.Remove})
		}
	}
	path := func(c Change) string {
		if strings.HasPrefix(c.Name, "/") {
			return c.Name
		}
		return ""
	}
	slices.SortFunc(changes, func(a, b Change) int {
		return cmp.Or(cmp.Compare(path(a), path(b)), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return changes
}

// meanings gives each thing that a config declares a text that changes when its meaning does.
func meanings(c *config.Resolved) map[Change]string {
	if c == nil {
		return nil
	}
	all, nothing := map[Change]string{}, new(config.Resolved).Digest()
	add := func(kind policy.Kind, name string, part config.Resolved) {
		if digest := part.Digest(); digest != nothing {
			all[Change{Kind: kind, Name: name}] += digest
		}
	}
	for _, e := range c.Entries {
		part := config.Resolved{Entries: []config.Entry{e}}
		// In a cluster a remote file is known only by its source.
		for _, content := range append([]config.Content{*cmp.Or(e.Content, &config.Content{})}, e.Append...) {
			if content.Unfetched != "" {
				part.Unknown = append(part.Unknown, content.Unfetched)
			}
		}
		kind, name := subjectOf(e)
		add(kind, name, part)
	}
	for _, u := range c.Units {
		add(policy.KindUnit, u.Name, config.Resolved{Units: []config.Unit{u}})
	}
	for _, u := range c.Users {
		if len(u.SSHKeys) > 0 {
			add(policy.KindSSHKeys, u.Name, config.Resolved{Users: []config.User{{SSHKeys: u.SSHKeys}}})
		}
		u.SSHKeys = nil
		add(policy.KindUser, u.Name, config.Resolved{Users: []config.User{u}})
	}
	for _, g := range c.Groups {
		add(policy.KindGroup, g.Name, config.Resolved{Groups: []config.Group{g}})
	}
	for _, p := range c.Packages {
		add(policy.KindPackage, p.Name, config.Resolved{Packages: []config.Package{p}})
	}
	for kind, part := range map[policy.Kind]config.OS{
		policy.KindKernelArguments: {KernelArguments: c.OS.KernelArguments, AbsentKernelArguments: c.OS.AbsentKernelArguments},
		policy.KindOSImage:         {Image: c.OS.Image, PinnedImage: c.OS.PinnedImage},
		policy.KindExtensions:      {Extensions: c.OS.Extensions},
		policy.KindKernelType:      {KernelType: c.OS.KernelType},
		policy.KindFIPS:            {FIPS: c.OS.FIPS},
	} {
		add(kind, "", config.Resolved{OS: part})
	}
	add(kindKubeletConfig, "", config.Resolved{Kubelet: c.Kubelet})
	for _, m := range c.Mirrors {
		add(kindMirrors, m.Source, config.Resolved{Mirrors: []config.Mirrors{m}})
	}
	add(policy.KindIgnition, "", config.Resolved{Ignition: c.Ignition, Frozen: c.Frozen})
	return all
}

// subjectOf counts a unit's file and its drop-ins as the unit, as a plan does.
func subjectOf(e config.Entry) (policy.Kind, string) {
	below, inUnitDir := strings.CutPrefix(e.Path, "/etc/systemd/system/")
	first, rest, _ := strings.Cut(below, "/")
	switch name, isDropInDir := strings.CutSuffix(first, ".d"); {
	case e.Type == config.Directory:
		return policy.KindDirectory, e.Path
	case inUnitDir && strings.Contains(name, ".") && isDropInDir == (rest != ""):
		return policy.KindUnit, name
	case e.Type == config.Symlink || e.Type == config.Hardlink:
		return policy.KindLink, e.Path
	}
	return policy.KindFile, e.Path
}
