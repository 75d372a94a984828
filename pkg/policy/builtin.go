package policy

import (
	"cmp"
	"fmt"
	"io/fs"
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
	if builtins[name] == nil {
		return fmt.Errorf("unknown built-in policy %q: use default, strict or openshift", name)
	}
	return nil
}

// builtins parses each built-in policy when it is first used.
var builtins = map[string]func() *builtinPolicy{
	defaultName:   sync.OnceValue(func() *builtinPolicy { return parseBuiltin(defaultName) }),
	strictName:    sync.OnceValue(func() *builtinPolicy { return parseBuiltin(strictName) }),
	openshiftName: sync.OnceValue(func() *builtinPolicy { return parseBuiltin(openshiftName) }),
}

func parseBuiltin(name string) *builtinPolicy {
	return &builtinPolicy{Policy: parseBuiltinFile(name + ".yaml"), more: sync.OnceValue(func() *builtinPolicy {
		// The pattern is well formed, and the names come sorted.
		files, _ := fs.Glob(policies.FS, name+".d/*.yaml")
		more := &Policy{}
		for _, file := range files {
			more.Rules = append(more.Rules, parseBuiltinFile(file).Rules...)
		}
		return &builtinPolicy{Policy: more}
	})}
}

func parseBuiltinFile(file string) *Policy {
	data, readErr := policies.FS.ReadFile(file)
	p, err := Parse(file, data)
	if err != nil {
		panic(cmp.Or(readErr, err))
	}
	return p
}

// builtin returns a built-in policy with its rules. A later release may have stored
// a name that this one does not know. That gets strict, which never does too little.
func builtin(name string) *builtinPolicy {
	if load := builtins[cmp.Or(name, defaultName)]; load != nil {
		return load()
	}
	return builtins[strictName]()
}

// builtinPolicy has hundreds of paths, of which few can match in any one directory.
// Changes come sorted by path, so it caches the rules for the last directory.
type builtinPolicy struct {
	*Policy
	// more has the rules of NAME.d. They are many, so they are read only for a path that the others leave open.
	more func() *builtinPolicy
	last atomic.Pointer[directoryRules]
}

type directoryRules struct {
	dir   string
	rules []Rule
}

// rulesFor returns the rules, less some that cannot match the change.
func (p *builtinPolicy) rulesFor(c *Change) []Rule {
	if c.Kind != KindFile {
		return p.Rules
	}
	dir, _ := path.Split(c.Name)
	if last := p.last.Load(); last != nil && last.dir == dir {
		return last.rules
	}
	mayMatch := func(pattern string) bool {
		same := 0
		for same < min(len(pattern), len(dir)) && pattern[same] == dir[same] {
			same++
		}
		return same == len(pattern) || same == len(dir) || strings.ContainsAny(pattern[:same+1], `*?[{\`)
	}
	list := &directoryRules{dir: dir}
	for i := range p.Rules {
		if r := &p.Rules[i]; slices.Contains(r.Kinds, KindFile) || slices.ContainsFunc(r.Paths, mayMatch) {
			list.rules = append(list.rules, *r)
		}
	}
	p.last.Store(list)
	return list.rules
}
