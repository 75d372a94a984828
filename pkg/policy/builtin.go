package policy

import (
	"fmt"
	"sync"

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

// builtins maps a name to its parsed *Policy.
var builtins sync.Map

// builtin gives a built-in policy with its rules. A name that this release does
// not know, as stored by a later one, gets the policy that is never too little.
func builtin(name string) *Policy {
	if name == "" {
		name = defaultName
	}
	if p, ok := builtins.Load(name); ok {
		return p.(*Policy)
	}
	data, err := policies.FS.ReadFile(name + ".yaml")
	if err != nil {
		return builtin(strictName)
	}
	p, err := Parse(name, data)
	if err != nil {
		panic(err)
	}
	builtins.Store(name, p)
	return p
}
