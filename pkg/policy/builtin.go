package policy

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mcagent/mcagent/templates/policies"
)

const (
	defaultName   = "default"
	strictName    = "strict"
	openshiftName = "openshift"
)

// Builtin returns the policy default, strict or openshift. It is cheap: the
// rules are read when the first change is matched.
func Builtin(name string) (*Policy, error) {
	if err := checkBuiltin(name); err != nil {
		return nil, err
	}
	return &Policy{Name: name, Base: name}, nil
}

func checkBuiltin(name string) error {
	switch name {
	case defaultName, strictName, openshiftName:
		return nil
	}
	return fmt.Errorf("unknown built-in policy %q: use default, strict or openshift", name)
}

// indexed is a built-in policy. It has hundreds of paths, of which few can match in any one directory.
type indexed struct {
	*Policy
	// last is for the directory that was asked about last, since changes come sorted.
	last atomic.Pointer[shortlist]
}

type shortlist struct {
	dir   string
	rules []Rule
}

// rulesFor leaves out rules that cannot match a change.
func (p *indexed) rulesFor(c *Change) []Rule {
	if c.Kind != KindFile {
		return p.Rules
	}
	dir, _ := path.Split(c.Name)
	if last := p.last.Load(); last != nil && last.dir == dir {
		return last.rules
	}
	reaches := func(pattern string) bool {
		if glob := strings.IndexAny(pattern, `*?[{\`); glob >= 0 {
			pattern = pattern[:glob]
		}
		return strings.HasPrefix(dir, pattern) || strings.HasPrefix(pattern, dir)
	}
	list := &shortlist{dir: dir}
	for i := range p.Rules {
		if r := &p.Rules[i]; slices.Contains(r.Kinds, KindFile) || slices.ContainsFunc(r.Paths, reaches) {
			list.rules = append(list.rules, *r)
		}
	}
	p.last.Store(list)
	return list.rules
}

// builtins maps a name to its *indexed.
var builtins sync.Map

// builtin gives a built-in policy with its rules. A name that this release does
// not know, as stored by a later one, gets the policy that is never too little.
func builtin(name string) *indexed {
	if name == "" {
		name = defaultName
	}
	if p, ok := builtins.Load(name); ok {
		return p.(*indexed)
	}
	data, err := policies.FS.ReadFile(name + ".yaml")
	if err != nil {
		return builtin(strictName)
	}
	p, err := Parse(name, data)
	if err != nil {
		panic(err)
	}
	index := &indexed{Policy: p}
	builtins.Store(name, index)
	return index
}
