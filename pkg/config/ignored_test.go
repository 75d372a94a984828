package config_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/test/rig"
)

const wholeHost = `variant: fcos
version: 1.5.0
kernel_arguments:
  should_exist: [quiet]
passwd:
  users:
    - name: ops
      ssh_authorized_keys: [ssh-ed25519 AAAA]
storage:
  links:
    - {path: /etc/link, target: a}
  files:
    - path: /etc/a
      contents:
        inline: a
      mode: 0600
`

func wholeHostWith(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(wholeHost) }

// resolveAfter resolves next on a host that has stored previous.
func resolveAfter(t *testing.T, previous, next string) error {
	t.Helper()
	var stored config.Resolved
	rig.Must(t, json.Unmarshal(get(json.Marshal(resolve(t, previous)))(t), &stored))
	_, err := tryResolve(t, config.LoadOptions{}, config.ResolveOptions{Previous: &stored, Refresh: true}, next)
	return err
}

func TestAWrongIndentRemovesNothing(t *testing.T) {
	for _, c := range []struct{ from, to, dropped, place string }{
		{"  files:", "files:", "/etc/a", "0.yaml:12: files"},
		{"  users:", "users:", "user ops", "0.yaml:6: users"},
		{"      ssh_authorized_keys", "  ssh_authorized_keys", "SSH keys of user ops", "0.yaml:8: passwd.ssh_authorized_keys"},
		{"  should_exist", "should_exist", "kernel arguments of the OS", "0.yaml:4: should_exist"},
		{"        inline", "      inline", "the contents of /etc/a", "0.yaml:15: storage.files[0].inline"},
		{"      mode", "  mode", "the mode of /etc/a", "0.yaml:16: storage.mode"},
		{"0600\n", "0600\n      path: /etc/b\n", "/etc/a", "0.yaml:17: storage.files[0].path"},
	} {
		t.Run(c.dropped, func(t *testing.T) {
			wantError(t, resolveAfter(t, wholeHost, wholeHostWith(c.from, c.to)), "cannot remove "+c.dropped+",", c.place)
		})
	}
}

func TestAModeThatIsLeftBlankOpensNothing(t *testing.T) {
	wantError(t, resolveAfter(t, wholeHost, wholeHostWith(" 0600", "")), "cannot remove the mode of /etc/a,", "0.yaml:16: storage.files[0].mode", "no value")
	rig.Must(t, resolveAfter(t, wholeHost, wholeHostWith("0600", "null")))
}

func TestAStrayKeyBlocksOnlyWhenItIsNewAndSomethingGoes(t *testing.T) {
	const stray, larger = "notes: [a]\n", "notes: [a, b]\n"
	withoutLink := wholeHostWith("    - {path: /etc/link, target: a}\n", "")
	rig.Must(t, resolveAfter(t, wholeHost, withoutLink))
	rig.Must(t, resolveAfter(t, wholeHost, wholeHostWith("inline: a", "inline: b")+stray))
	rig.Must(t, resolveAfter(t, wholeHost+stray, "notes: [edited]\n"+withoutLink))
	wantError(t, resolveAfter(t, wholeHost, withoutLink+stray), "/etc/link", "notes")
	wantError(t, resolveAfter(t, wholeHost+stray, withoutLink+larger), "/etc/link", "notes")
}

func TestARoleWithATypoRemovesNothing(t *testing.T) {
	withRole := func(role string, previous *config.Resolved) (*config.Resolved, error) {
		in := get(parse(config.LoadOptions{Strict: true}, fragment("a", "web", `"mode": 420`), fragment("b", role, `"mode": 420`)))(t)
		return get(in.Select("web"))(t).Resolve(t.Context(), config.ResolveOptions{Previous: previous})
	}
	both := get(withRole("web", nil))(t)
	for _, typo := range []string{"wbe", "Web", "webb"} {
		_, err := withRole(typo, both)
		wantError(t, err, "kernel arguments", "1.yaml:1", "it has the role "+typo)
	}
	equal(t, get(withRole("database", both))(t).OS.KernelArguments, []string{"a"})
	equal(t, len(get(withRole("wbe", nil))(t).Warnings), 1)
}

func TestAskingForAMistypedRoleRemovesNothing(t *testing.T) {
	base, web := fragment("a", "base", `"mode": 420`), fragment("b", "web", `"mode": 420`)
	resolveRoles := func(previous *config.Resolved, fragments []string, roles ...string) (*config.Resolved, error) {
		in := get(parse(config.LoadOptions{}, fragments...))(t)
		return get(in.Select(roles...))(t).Resolve(t.Context(), config.ResolveOptions{Previous: previous})
	}
	both := get(resolveRoles(nil, []string{base, web}, "base", "web"))(t)
	_, err := resolveRoles(both, []string{base, web}, "common", "web")
	wantError(t, err, "kernel arguments", "the role common is asked for")
	equal(t, get(resolveRoles(both, []string{web}, "base", "web"))(t).OS.KernelArguments, []string{"b"})
}

func TestASlipThatWouldOpenOrHideAConfigIsAnError(t *testing.T) {
	for text, want := range map[string]string{
		wholeHostWith("      mode", "        mode"):                 "0.yaml:16: storage.files[0].contents.mode: the mode belongs",
		edited("kind: MachineConfig", "kind: MachineConfiguration"): `0.yaml:2: kind: only a MachineConfig has spec.config`,
	} {
		_, err := parse(config.LoadOptions{}, text)
		wantError(t, err, want)
	}
}
