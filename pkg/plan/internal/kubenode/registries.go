package kubenode

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/BurntSushi/toml"
)

const (
	registriesConf = "/etc/containers/registries.conf"
	ownRegistries  = registriesConf + ".d/99-mcagent-mirrors.conf"
)

// registry is a table of containers-registries.conf(5), which CRI-O and Podman read.
type registry struct {
	Prefix   string           `toml:"prefix,omitempty"`
	Location string           `toml:"location,omitempty"`
	Blocked  bool             `toml:"blocked,omitempty"`
	Insecure bool             `toml:"insecure,omitempty"`
	Mirrors  []registryMirror `toml:"mirror"`

	file string
}

type registryMirror struct {
	Location string `toml:"location"`
	PullFrom string `toml:"pull-from-mirror"`
	Insecure bool   `toml:"insecure,omitempty"`
}

type registryList struct {
	Registries []registry `toml:"registry"`
}

func (r registry) scope() string { return cmp.Or(r.Prefix, r.Location) }

// covers reports whether r is for a registry or a repository.
func (r registry) covers(name string) bool {
	if domain, wildcard := strings.CutPrefix(r.scope(), "*"); wildcard {
		host, _, _ := strings.Cut(name, "/")
		return strings.HasSuffix(host, domain)
	}
	return strings.HasPrefix(name+"/", r.scope()+"/")
}

// writeRegistriesConf writes the mirrors for CRI-O and Podman. Only the table with the
// longest prefix counts for an image, so ours take over what the host's own say.
func (g *generator) writeRegistriesConf() error {
	own := g.hostRegistries()
	var out registryList
	for _, m := range g.config.Mirrors {
		host := closestRegistry(own, m.Source)
		if host.scope() == m.Source && (len(host.Mirrors) > 0 || host.file > ownRegistries) || host.Location != "" && host.Location != host.scope() {
			return fmt.Errorf("%s has a table of its own for %s; take it out, or leave that source out", host.file, host.scope())
		}
		r := registry{Location: m.Source, Blocked: m.NeverContactSource || host.Blocked, Insecure: host.Insecure}
		if strings.HasPrefix(m.Source, "*") {
			r.Prefix, r.Location = m.Source, ""
		}
		add := func(pullFrom string, mirrors []string) {
			for _, mirror := range mirrors {
				r.Mirrors = append(r.Mirrors, registryMirror{mirror, pullFrom, isLoopback(mirror) || closestRegistry(own, mirror).Insecure})
			}
		}
		add("digest-only", m.ByDigest)
		add("tag-only", m.ByTag)
		out.Registries = append(out.Registries, r)
	}
	text, err := toml.Marshal(out)
	if err != nil {
		return err
	}
	return g.write(ownRegistries, string(text))
}

// hostRegistries gives the host's own tables, in the order they are read.
func (g *generator) hostRegistries() (all []registry) {
	for _, file := range append([]string{registriesConf}, g.Glob(registriesConf+".d/*.conf")...) {
		if IsLeftOver(g.View, file) {
			continue
		}
		var list registryList
		text, _ := g.Read(file)
		// A file that does not parse fails each pull already.
		_ = toml.Unmarshal(text, &list)
		for _, r := range list.Registries {
			r.file = file
			all = append(all, r)
		}
	}
	return all
}

// closestRegistry gives the table that counts for a name, or a zero one.
func closestRegistry(all []registry, name string) (closest registry) {
	for _, r := range all {
		if r.covers(name) && len(r.scope()) >= len(closest.scope()) {
			closest = r
		}
	}
	return closest
}
