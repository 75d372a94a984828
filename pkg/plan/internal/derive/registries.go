package derive

import (
	"cmp"
	"maps"
	"slices"

	"github.com/BurntSushi/toml"

	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/policy"
)

// registriesConf is the part of containers-registries.conf(5) that decides which
// image a name stands for.
type registriesConf struct {
	Search     []string          `toml:"unqualified-search-registries"`
	Registries []registry        `toml:"registry"`
	Aliases    map[string]string `toml:"aliases"`
	// V1 is the first format, whose tables each hold one list.
	V1 map[string]map[string][]string `toml:"registries"`
}

type registry struct {
	Prefix     string   `toml:"prefix"`
	Location   string   `toml:"location"`
	Blocked    bool     `toml:"blocked"`
	Insecure   bool     `toml:"insecure"`
	DigestOnly bool     `toml:"mirror-by-digest-only"`
	Mirrors    []mirror `toml:"mirror"`
}

type mirror struct {
	Location string `toml:"location"`
	PullFrom string `toml:"pull-from-mirror"`
}

// deriveRegistries drains if a running pod's image name may come to mean another image.
func deriveRegistries(c *Context) {
	var confs [2]registriesConf
	for i, v := range []*hostview.View{c.Old, c.Next} {
		text, ok := v.Read(c.Name)
		if !ok && c.Imagined || v.Unfetched(c.Name) {
			c.Ask(model.Action{Type: policy.Drain}, "the other version of the file is unknown")
			return
		}
		if toml.Unmarshal(text, &confs[i]) != nil {
			c.Ask(model.Action{Type: policy.Drain}, "it is not valid TOML")
			return
		}
	}
	if why := unsafeRegistryChange(confs[0], confs[1]); why != "" {
		c.Ask(model.Action{Type: policy.Drain}, why)
	}
}

// unsafeRegistryChange says why a name may come to mean another image, or gives "".
func unsafeRegistryChange(old, next registriesConf) string {
	if len(next.Search) < len(old.Search) || !slices.Equal(old.Search, next.Search[:len(old.Search)]) {
		return "the search list is not only added to"
	}
	if !maps.EqualFunc(old.V1, next.V1, func(a, b map[string][]string) bool { return maps.EqualFunc(a, b, slices.Equal) }) {
		return "a list of registries changes"
	}
	for name, image := range old.Aliases {
		if next.Aliases[name] != image {
			return "an alias changes"
		}
	}
	before, after := byScope(old.Registries), byScope(next.Registries)
	for _, scope := range slices.Sorted(maps.Keys(before)) {
		was := before[scope]
		is, kept := after[scope]
		switch {
		case !kept:
			return "a registry is removed"
		case was.Prefix != is.Prefix || was.Location != is.Location || was.Blocked != is.Blocked || was.Insecure != is.Insecure:
			return "a registry's prefix, location, blocked or insecure changes"
		}
		if why := unsafeMirrorChange(was, is); why != "" {
			return why
		}
	}
	for scope, is := range after {
		if _, had := before[scope]; !had && (unsafeMirrorChange(registry{}, is) != "" || len(is.Mirrors) == 0 && !is.DigestOnly) {
			return "a new registry is not limited to mirrors by digest"
		}
	}
	return ""
}

func unsafeMirrorChange(was, is registry) string {
	const digestOnly = "digest-only"
	find := func(r registry, m mirror) int {
		return slices.IndexFunc(r.Mirrors, func(other mirror) bool { return other.Location == m.Location })
	}
	for _, m := range was.Mirrors {
		if find(is, m) < 0 {
			return "a mirror is removed"
		}
	}
	for _, m := range is.Mirrors {
		switch i := find(was, m); {
		case m.PullFrom == digestOnly:
		case i < 0 && !is.DigestOnly:
			return "a new mirror also serves tags"
		case i >= 0 && (was.Mirrors[i].PullFrom != m.PullFrom || was.DigestOnly && !is.DigestOnly):
			return "a mirror comes to serve tags"
		}
	}
	return ""
}

func byScope(registries []registry) map[string]registry {
	scopes := map[string]registry{}
	for _, r := range registries {
		scopes[cmp.Or(r.Prefix, r.Location)] = r
	}
	return scopes
}
