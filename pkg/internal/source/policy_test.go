package source

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/test/rig"
)

func namedPolicy(name string) []byte {
	return []byte("{apiVersion: mcagent.io/v1, kind: Policy, metadata: {name: " + name + "}, spec: {rules: [{name: " + name + ", paths: [/a], actions: [none]}]}}")
}

func TestPoliciesStackFromTheChosenFileDownToTheBuiltInOne(t *testing.T) {
	root, outside := t.TempDir(), filepath.Join(t.TempDir(), "flag.yaml")
	rig.Must(t, os.MkdirAll(root+PolicyDir, 0o755))
	for file, name := range map[string]string{
		root + PolicyDir + "/10.yaml": "early", root + PolicyDir + "/20.yml": "late", root + PolicyDir + "/.30.yaml": "hidden",
		root + "/settings-policy.yaml": "settings", outside: "flag",
	} {
		rig.Must(t, os.WriteFile(file, namedPolicy(name), 0o644))
	}
	h, err := host.Open(root)
	rig.Must(t, err)
	defer h.Close()
	shipped := []config.Document{{File: "shipped.yaml", Data: namedPolicy("shipped")}}

	for _, c := range []struct {
		options     Options
		rules, base string
	}{
		{Options{}, "late early shipped", "default"},
		{Options{HostPolicy: "strict"}, "late early shipped", "strict"},
		{Options{HostPolicy: "/settings-policy.yaml"}, "settings late early shipped", "default"},
		{Options{HostPolicy: "/settings-policy.yaml", Policy: outside}, "flag late early shipped", "default"},
	} {
		p, err := Policy(h, shipped, c.options)
		rig.Must(t, err)
		var names []string
		for _, rule := range p.Rules {
			names = append(names, rule.Name)
		}
		if got := strings.Join(names, " "); got != c.rules || p.Base != c.base {
			t.Errorf("%+v: got the rules %q over %s, want %q over %s", c.options, got, p.Base, c.rules, c.base)
		}
	}
	if _, err := Policy(h, nil, Options{Policy: "strcit"}); err == nil || !strings.Contains(err.Error(), "strict") {
		t.Errorf("got %v for a misspelt built-in policy, want the names that there are", err)
	}
}
