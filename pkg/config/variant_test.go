package config_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"filippo.io/age/armor"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/policy"
	"github.com/mcagent/mcagent/test/rig"
	"github.com/mcagent/mcagent/test/sample"
)

const own = "variant: mcagent\nversion: 1.0.0\n"

// encrypted returns a secret in age's binary and armored forms.
func encrypted(t testing.TB, secret string) (binary, armored string) {
	var plain, wrapped bytes.Buffer
	w := get(age.Encrypt(&plain, get(age.GenerateX25519Identity())(t).Recipient()))(t)
	get(io.WriteString(w, secret))(t)
	rig.Must(t, w.Close())
	w = armor.NewWriter(&wrapped)
	get(w.Write(plain.Bytes()))(t)
	rig.Must(t, w.Close())
	return plain.String(), wrapped.String()
}

func secretFile(armored string) string {
	return fmt.Sprintf("storage: {files: [{path: /key, contents: {secret: {age: %q}}}]}\n", armored)
}

func TestARenderWithANewKeyHasAVersionThatEarlierReleasesRefuse(t *testing.T) {
	for name, text := range sample.NewKeys {
		t.Run(name, func(t *testing.T) {
			c := merged(t, text)
			rig.Contains(t, string(c.JSON()), `"version":"3.6.0-mcagent.1"`)
			checkRendering(t, c)
			equal(t, resolve(t, string(c.JSON())).Extended, true)
			equal(t, string(merged(t, string(c.JSON())).JSON()), string(c.JSON()))
		})
	}
}

func TestARenderWithNoNewKeyIsThatOfFcos(t *testing.T) {
	const body = "storage: {files: [{path: /a, contents: {inline: '{{ text }}'}%s}]}\n"
	c := merged(t, own+"role: web\n"+fmt.Sprintf(body, ", template: false"))
	equal(t, string(c.JSON()), string(merged(t, "variant: fcos\nversion: 1.7.0\n"+fmt.Sprintf(body, "")).JSON()))
	equal(t, c.Fragments[0].Role, "web")
	equal(t, resolve(t, string(c.JSON())).Extended, false)
}

func TestTheVariantsKeysResolve(t *testing.T) {
	r := resolve(t, own+`
packages: [nginx, {name: redis-server, version: "5:7.0.15-1"}, {name: telnet, state: absent}, nginx]
storage:
  files: [{path: /etc/app.conf, notify: [reload: app.service]}]
  absent: [/etc/old/]
systemd: {units: [{name: app.service, state: Stopped}]}`)
	equal(t, r.Packages, []config.Package{{Name: "nginx"}, {Name: "redis-server", Version: "5:7.0.15-1"}, {Name: "telnet", Absent: true}})
	equal(t, entry(t, r, "/etc/app.conf").Notify, []policy.Step{{Type: policy.Reload, Units: []string{"app.service"}}})
	equal(t, entry(t, r, "/etc/old").Type, config.Deleted)
	equal(t, r.Units, []config.Unit{{Name: "app.service", State: config.Stopped}})
	equal(t, r.Explain("/etc/old")[0].Line, 7)
	equal(t, r.Explain("package:telnet")[0].Line, 4)
}

func TestALaterFragmentWinsWithTheVariantsKeys(t *testing.T) {
	_, armored := encrypted(t, "hush")
	first := own + fmt.Sprintf(`
packages: [{name: a, version: "1"}, {name: b, state: absent}, {name: c, version: "1"}]
storage:
  files:
    - {path: /key, contents: {secret: {age: %q}}}
    - {path: /same, template: true, contents: {inline: "{{ .name }}"}}
    - {path: /kept, template: true, contents: {inline: "{{ .name }}"}, notify: [restart: a.service, restart: b.service]}
    - {path: /file}
  absent: [/gone]
systemd:
  units:
    - {name: a.service, template: true, contents: "# {{ .name }}"}
    - {name: b.service, template: true, contents: "# {{ .name }}"}`, armored)
	second := own + `
packages: [a, b, {name: c, state: absent}]
storage:
  files:
    - {path: /key, contents: {inline: public}}
    - {path: /same, contents: {inline: "{{ .name }}"}}
    - {path: /kept, mode: 0600, notify: [none]}
    - {path: /gone}
  absent: [/file]
systemd:
  units:
    - {name: a.service, contents: "# {{ .name }} as text"}
    - {name: b.service, state: running}`
	r := resolveFor(t, config.Host{Name: "web1"}, first, second)
	equal(t, r.Packages, []config.Package{{Name: "a", Version: "1"}, {Name: "b"}, {Name: "c", Absent: true}})
	equal(t, entry(t, r, "/key").Secret, "")
	equal(t, entry(t, r, "/kept").Notify, []policy.Step{{Type: policy.None}})
	equal(t, []config.EntryType{entry(t, r, "/gone").Type, entry(t, r, "/file").Type}, []config.EntryType{config.File, config.Deleted})
	for path, want := range map[string]string{
		"/key": "public", "/same": "{{ .name }}", "/kept": "web1",
		"/etc/systemd/system/a.service": "# {{ .name }} as text", "/etc/systemd/system/b.service": "# web1",
	} {
		equal(t, text(t, r, path), want)
	}
}

func TestEachFormOfASecretIsOneConfig(t *testing.T) {
	binary, armored := encrypted(t, "hush")
	want := resolve(t, own+secretFile(armored))
	equal(t, text(t, want, "/key"), binary)
	equal(t, entry(t, want, "/key").Secret, config.AgeSecret)
	equal(t, *entry(t, want, "/key").Mode, 0o600)
	for _, saved := range []string{binary, armored, "\ufeff" + strings.ReplaceAll(armored, "\n", "\r\n"), strings.ReplaceAll(armored, "\n", "\n  ")} {
		dir := t.TempDir()
		rig.Must(t, os.WriteFile(filepath.Join(dir, "key.age"), []byte(saved), 0o600))
		got := get(tryResolve(t, config.LoadOptions{FilesDir: dir}, config.ResolveOptions{},
			own+"storage: {files: [{path: /key, contents: {secret: {age_local: key.age}}}]}"))(t)
		equal(t, got.Digest(), want.Digest())
	}
}

func TestMistakesInTheVariantAreRefusedByName(t *testing.T) {
	_, armored := encrypted(t, "hush")
	secret := fmt.Sprintf("{secret: {age: %q}}", armored)
	file := func(fields string) string { return "storage: {files: [{path: /a, " + fields + "}]}" }
	for body, want := range map[string]string{
		"storage: {hosts: {matchLabels: {a: b}}}": "0.yaml:3: storage.hosts: unknown key",
		"hosts:":                   "leave hosts out",
		"hosts: {matchLabels: {}}": "leave hosts out",
		"hosts: {site: fra}":       "hosts.site",
		"hosts: {matchExpressions: [{key: a, operator: Is}]}": "In, NotIn",
		"packages: [--force]":                                                        "not a valid name",
		"packages: [nginx-]":                                                         "not a valid name",
		"packages: [nginx=1]":                                                        "{name: NAME, version: VERSION}",
		"packages: [{name: a, version: latest}]":                                     "one exact version",
		"packages: [{name: a, state: latest}]":                                       "present or absent",
		"packages: [a, {name: a, state: absent}]":                                    "declared twice",
		"storage: {absent: [etc/a]}":                                                 "must begin with /",
		"storage: {absent: [/]}":                                                     "root directory",
		"storage: {absent: ['/etc/*.conf']}":                                         "glob",
		"storage: {absent: [/a], files: [{path: /a}]}":                               "declared twice",
		"storage: {absent: [/a], files: [{path: /a/b}]}":                             "declares as absent",
		file("notify: [reload: nginx]"):                                              "needs a type",
		file("state: absent"):                                                        "under storage.absent",
		file("template: true"):                                                       "needs contents",
		file("template: true, contents: {inline: '{{ .ip }}'}"):                      "there is no .ip",
		file("template: true, contents: {source: 'https://example.com/a'}"):          "inline or local",
		file("template: true, contents: " + secret):                                  "cannot be a template",
		file("append: [" + secret + "]"):                                             "only a file's contents",
		file("append: [{inline: a}], contents: " + secret):                           "nothing can be appended",
		file("contents: {secret: {age: hush}}"):                                      "not a file that age has encrypted",
		file("contents: {secret: {kubernetes: {name: 'a hush', key: k}}}"):           "name must be that of a Secret",
		file("contents: {secret: {kubernetes: {name: a}}}"):                          "key must be one of",
		file("contents: {secret: {kubernetes: {name: a, key: k, namespace: b}}}"):    "namespace: unknown key",
		file("contents: {secret: {kubernetes: {name: mcagent-root-key, key: key}}}"): "the controller's own",
		file("contents: {secret: {age: a, kubernetes: {name: a, key: k}}}"):          "only one of",
		file("contents: {secret: {kubernetes: {}}}"):                                 "blank",
		file("contents: {secret: {age: ''}}"):                                        "blank",
		secretFile(armor.Header + "\nhush\n"):                                        "armor is damaged",
		"systemd: {units: [{name: a.service, state: started}]}":                      "running or stopped",
		"systemd: {units: [{name: a.service, state: running, mask: true}]}":          "masks it",
		"systemd: {units: [{name: a.service, template: true, mask: false}]}":         "needs contents",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := tryResolve(t, config.LoadOptions{}, config.ResolveOptions{}, own+body)
			wantError(t, err, "0.yaml:3", want)
			if strings.Contains(err.Error(), "hush") {
				t.Errorf("the error quotes the secret: %v", err)
			}
		})
	}
}

func TestAnUnmarkedTemplateOrSecretIsPointedOut(t *testing.T) {
	_, armored := encrypted(t, "hush")
	file := func(fields, text string) string {
		return fmt.Sprintf("storage: {files: [{%s, contents: {inline: %q}}]}", fields, text)
	}
	for body, want := range map[string]string{
		file("path: /a", "bind {{ .vars.ip }}"):                                                       "template: true",
		file("path: /a", "{{.name}}"):                                                                 "template: true",
		file("path: /a", `{{ index .labels "a" }}`):                                                   "template: true",
		file("path: /a, template: false", "{{ .name }}"):                                              "",
		file("path: /a", "{{ $labels.name }} {{ .Labels.a }} {{ .namespace }}"):                       "",
		file("path: '/{{ .name }}'", "a"):                                                             "never filled in",
		file("path: /a", armored):                                                                     "contents.secret",
		file("path: /a.age", armored):                                                                 "",
		"systemd: {units: [{name: a.service, dropins: [{name: a.conf, contents: '# {{ .name }}'}]}]}": "template: true",
		"systemd: {units: [{name: a.service, template: false, contents: '# {{ .name }}'}]}":           "",
	} {
		warnings := resolve(t, own+body).Warnings
		if (want == "") != (len(warnings) == 0) || !strings.Contains(fmt.Sprint(warnings), want) {
			t.Errorf("%s gives the warnings %v; want %q", body, warnings, want)
		}
	}
}

func TestAnotherVariantPointsToOurs(t *testing.T) {
	r := resolve(t, "variant: fcos\nversion: 1.5.0\npackages: [nginx]\n")
	rig.Contains(t, r.Warnings[0].String(), "packages", "it needs the variant mcagent")
	equal(t, r.Packages, nil)
}

func TestAMachineConfigMayHoldButane(t *testing.T) {
	machineConfig := func(spec, butane string) string {
		return fmt.Sprintf("kind: MachineConfig\nmetadata: {name: web, labels: {machineconfiguration.openshift.io/role: web}}\nspec: {%sbutane: %q}\n", spec, butane)
	}
	c := merged(t, machineConfig("kernelArguments: [quiet], ", own+"role: web\npackages: [nginx]"))
	if strings.Contains(string(c.JSON()), "butane") {
		t.Errorf("an earlier release would read this render as empty: %s", c.JSON())
	}
	r := resolve(t, string(c.JSON()))
	equal(t, r.Packages, []config.Package{{Name: "nginx"}})
	equal(t, r.OS.KernelArguments, []string{"quiet"})

	for text, want := range map[string]string{
		machineConfig("", own+"packages: [-a]"):                          "0.yaml:3 (spec.butane):3: packages[0]",
		machineConfig("", own+"role: db"):                                "set its label",
		machineConfig("", "storage: {}"):                                 "one Butane config",
		machineConfig("config: {ignition: {version: 3.2.0}}, ", own+"#"): "only one of",
	} {
		_, err := parse(config.LoadOptions{}, text)
		wantError(t, err, want)
	}
}
