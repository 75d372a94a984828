package config

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mcagent/mcagent/pkg/internal/document"
)

// packageName admits the names of dpkg and rpm, with an architecture, and nothing
// that a package manager would read as an option, a pattern, a file or a group.
var packageName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9._+-]*[A-Za-z0-9_+])?(:[a-z0-9]+)?$`)
})

var packageVersion = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._+~^:-]*$`)
})

func (r *reader) checkPackages(list *document.Node) {
	seen := map[string]*document.Node{}
	for _, n := range list.Items() {
		name, version := n.Get("name"), n.Get("version")
		switch {
		case name == nil:
			r.report.Errorf(n, "name is missing")
		case !packageName().MatchString(name.Text):
			r.report.Errorf(name, "not a valid name for a package; a version is given as {name: NAME, version: VERSION}")
		case version != nil && (version.Text == "latest" || !packageVersion().MatchString(version.Text)):
			r.report.Errorf(version, "expected one exact version, as the package manager prints it; leave it out to accept any")
		case version != nil && n.Get("state").Str() == "absent":
			r.report.Errorf(version, "a package that is absent has no version")
		case seen[name.Text] != nil && !slices.Equal(seen[name.Text].JSON(), n.JSON()):
			r.report.Errorf(n, "declared twice: it conflicts with line %d", seen[name.Text].Line)
		default:
			seen[name.Text] = n
		}
	}
}

func (r *resolver) resolvePackages() {
	for _, n := range r.merged.Get("packages").Items() {
		p := Package{Name: n.Get("name").Text, Absent: n.Get("state").Str() == "absent"}
		if !p.Absent {
			p.Version = n.Get("version").Str()
		}
		r.out.Packages = append(r.out.Packages, p)
		r.origins.item("package:"+p.Name, n)
	}
	slices.SortFunc(r.out.Packages, func(a, b Package) int { return strings.Compare(a.Name, b.Name) })
	r.out.Packages = slices.Compact(r.out.Packages)
}
