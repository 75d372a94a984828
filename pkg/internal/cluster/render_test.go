package cluster

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/test/rig"
)

const (
	filesConfig = `{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfig,
  metadata: {name: 10-files, labels: {machineconfiguration.openshift.io/role: web}},
  spec: {kernelArguments: [nosmt], config: {ignition: {version: 3.2.0},
    passwd: {users: [{name: core, sshAuthorizedKeys: [ssh-ed25519 AAAA]}]},
    systemd: {units: [{name: web.service, enabled: true, contents: "[Service]\nExecStart=/bin/web <a> &\n"}]},
    storage: {files: [{path: /etc/motd, mode: 384, contents: {source: "data:,hello"}}]}}}}`
	remoteConfig = `{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfig,
  metadata: {name: 20-remote, labels: {machineconfiguration.openshift.io/role: web}},
  spec: {osImageURL: "registry.invalid/os:stable", config: {ignition: {version: 3.2.0},
    storage: {files: [{path: /etc/remote, contents: {source: "https://files.invalid/remote"}}]}}}}`
	motdPolicy = `{apiVersion: mcagent.io/v1, kind: Policy, metadata: {name: motd}, spec: {rules: [{paths: [/etc/motd], actions: [none]}]}}`
)

func objects(t *testing.T, texts ...string) (list []*unstructured.Unstructured) {
	t.Helper()
	for _, text := range texts {
		o := &unstructured.Unstructured{}
		rig.Must(t, yaml.Unmarshal([]byte(text), o))
		list = append(list, o)
	}
	return list
}

// fixedBody answers each request with itself.
type fixedBody string

func (b fixedBody) Fetch(_ context.Context, _ config.Request, read func(io.Reader) error) error {
	return read(strings.NewReader(string(b)))
}

func lookUps(body string) config.ResolveOptions {
	return config.ResolveOptions{Fetcher: fixedBody(body), PinImage: func(context.Context, string) (string, error) {
		return "registry.invalid/os@sha256:" + config.ContentOf([]byte(body)).Digest, nil
	}}
}

// A render's name is a digest of its bytes. If one of these names changed, an
// upgrade of the controller would roll out to every node. Never update them.
func TestRenderNamesAreStable(t *testing.T) {
	for want, in := range map[string]Inputs{
		"rendered-web-b31c6a6be010661f3c13069e92f3a3a5": {Fragments: objects(t, filesConfig)},
		"rendered-web-61b0cb8e86e3ce66e9d0dff6a7ac8655": {Fragments: objects(t, filesConfig), Policies: objects(t, motdPolicy)},
		"rendered-web-017a1f50d681735a252948cf415a8ffe": {Fragments: objects(t, filesConfig, remoteConfig)},
	} {
		in.Pool = NewLayout([]*unstructured.Unstructured{poolOf("web")}, nil).Groups[0]
		if len(in.Fragments) > 1 {
			in.Pool.Annotations = map[string]string{Refresh: "1"}
		}
		render, err := in.Render(t.Context(), nil, lookUps("first"))
		rig.Must(t, err)
		rig.Equal(t, "the name", render.Name, want)
		again, err := in.Render(t.Context(), render.Object, lookUps("second"))
		rig.Must(t, err)
		rig.Equal(t, "the name after the remote sources changed", again.Name, render.Name)
	}
}

// The render has the included config merged in, and so no longer has its unknown key.
func TestAnUnknownKeyOfAnIncludedConfigIsRemembered(t *testing.T) {
	const including = `{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfig, metadata: {name: 30-include},
  spec: {config: {ignition: {version: 3.2.0, config: {merge: [{source: "https://files.invalid/more.ign"}]}}}}}`
	options := lookUps(`{"ignition": {"version": "3.2.0"}, "stray": 1}`)
	in := Inputs{Pool: NewLayout([]*unstructured.Unstructured{poolOf("web")}, nil).Groups[0], Fragments: objects(t, filesConfig, including)}
	first, err := in.Render(t.Context(), nil, options)
	rig.Must(t, err)

	in.Fragments = objects(t, including)
	_, err = in.Render(t.Context(), first.Object, options)
	rig.Contains(t, fmt.Sprint(err), "cannot remove /etc/motd", "stray")
	in.Pool.Annotations = map[string]string{Ignored: first.Ignored}
	_, err = in.Render(t.Context(), first.Object, options)
	rig.Must(t, err)
}
