package rollout

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/kubesecret"
)

func TestRenderName(t *testing.T) {
	name := RenderName("worker-1", []byte("ab"), []byte("c"))
	if pool, ok := PoolOfRender(name); !ok || pool != "worker-1" {
		t.Errorf("%s is of pool %q", name, pool)
	}
	if name == RenderName("worker-1", []byte("a"), []byte("bc")) {
		t.Error("different parts have one name")
	}
	for _, name := range []string{"", "99-worker", "rendered-", "rendered-worker-abcd"} {
		if pool, ok := PoolOfRender(name); ok {
			t.Errorf("%q is taken for a render of pool %q", name, pool)
		}
	}
}

func TestARenderRemovesNothingBesideNewlyIgnoredInput(t *testing.T) {
	fragment := func(name, role, storageKey string) config.InputFile {
		return config.InputFile{Name: name + ".yaml", Data: fmt.Appendf(nil, `{kind: MachineConfig, metadata: {name: %s, labels: {%s: %s}},
  spec: {config: {ignition: {version: 3.2.0}, %s: {files: [{path: /etc/%[1]s, contents: {source: "data:,x"}}]}}}}`, name, RoleLabel, role, storageKey)}
	}
	web := poolWith(t, "machineConfigSelector: {matchLabels: {"+RoleLabel+": web-a}}")
	base, good := fragment("base", "web-a", "storage"), fragment("motd", "web-a", "storage")
	stray := fragment("stray", "web-a", "content")
	for name, tt := range map[string]struct {
		before, after []config.InputFile
		refusal       string
	}{
		"an unknown key":          {[]config.InputFile{good}, []config.InputFile{fragment("motd", "web-a", "content")}, "content"},
		"a misspelt role":         {[]config.InputFile{good}, []config.InputFile{fragment("motd", "wbe-a", "storage")}, "is one a typo"},
		"a role of no pool":       {[]config.InputFile{good}, []config.InputFile{fragment("motd", "webserver", "storage")}, "no pool selects it"},
		"a move to another pool":  {[]config.InputFile{good}, []config.InputFile{fragment("motd", "web-b", "storage")}, ""},
		"a plain removal":         {[]config.InputFile{good}, nil, ""},
		"a new key, no removal":   {[]config.InputFile{good}, []config.InputFile{good, stray}, ""},
		"an old key, and removal": {[]config.InputFile{good, stray}, []config.InputFile{stray}, ""},
	} {
		for _, nodesFetch := range []bool{false, true} {
			render := func(files []config.InputFile, previous *config.Resolved) (Render, error) {
				input, err := config.Parse(append(files, base), config.LoadOptions{})
				if err != nil {
					t.Fatal(err)
				}
				in := RenderInput{Pool: web, Input: *input, Options: config.ResolveOptions{Previous: previous}, NodesFetch: nodesFetch}
				for _, f := range input.Fragments {
					if f.Role != "web-a" && f.Role != "web-b" {
						in.Unselected = append(in.Unselected, f)
					}
				}
				return NewRender(t.Context(), in)
			}
			first, err := render(tt.before, nil)
			if err != nil {
				t.Fatal(err)
			}
			_, err = render(tt.after, &config.Resolved{Entries: first.Resolved.Entries, Ignored: first.Ignored})
			refused := err != nil && strings.Contains(err.Error(), "cannot remove /etc/motd") && strings.Contains(err.Error(), tt.refusal)
			if tt.refusal == "" && err != nil || tt.refusal != "" && !refused {
				t.Errorf("%s, NodesFetch=%t: got %v", name, nodesFetch, err)
			}
		}
	}
}

func TestOnlyAClusterRendersAKubernetesSecret(t *testing.T) {
	input, err := config.Parse([]config.InputFile{{Name: "web.bu", Data: []byte(`variant: mcagent
version: 1.0.0
storage: {files: [{path: /etc/token, contents: {secret: {kubernetes: {name: web, key: token}}}}]}`)}}, config.LoadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	_, err = NewRender(t.Context(), RenderInput{Pool: Everything("all"), Input: *input})
	if !errors.Is(err, kubesecret.ErrNoCluster) || !strings.Contains(err.Error(), "web.bu:3") {
		t.Errorf("a fleet's render: %v", err)
	}
}
