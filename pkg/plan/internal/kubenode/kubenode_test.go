package kubenode

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/test/rig"
)

type files map[string]string

func hostWith(all ...files) Host {
	blobs, nodes := config.MemBlobs{}, map[string]model.Node{}
	for _, some := range all {
		for file, text := range some {
			nodes[file] = model.Node{Type: model.File, Mode: 0o644, Content: blobs.Add([]byte(text))}
		}
	}
	return Host{View: hostview.NewView(hostview.NewSnapshot(hostview.NewMemTree(nodes, blobs)), blobs, 0)}
}

func service(name, command string) files {
	return files{"/usr/lib/systemd/system/" + name + ".service": "[Service]\nExecStart=" + command + "\n"}
}

// shown gives the error, or each file as the host would have it.
func shown(h Host, r Result, err error) (text string) {
	if err != nil {
		return err.Error()
	}
	for _, f := range r.Files {
		own, _ := h.Read(f.Path)
		text += f.Path + ":\n" + strings.TrimPrefix(f.Apply(string(own)), header)
	}
	return text
}

func TestTheKubeletGetsADropInAndItsFlag(t *testing.T) {
	h := hostWith(service("kubelet", "/usr/bin/kubelet $KUBELET_EXTRA_ARGS --hostname-override=%H"))
	r, err := KubeletFiles(h, &config.Resolved{Kubelet: `{"maxPods":42,"reservedSystemCPUs":"0"}`})
	rig.Equal(t, "the files", shown(h, r, err), `/etc/systemd/system/kubelet.service.d/zz-mcagent.conf:
[Service]
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_EXTRA_ARGS --hostname-override=%H --config-dir=/etc/kubernetes/mcagent.conf.d
/etc/kubernetes/mcagent.conf.d/99-mcagent-kubelet.conf:
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
maxPods: 42
reservedSystemCPUs: "0"
`)
}

func TestNoKubeletSettingIsLost(t *testing.T) {
	const settings = `{"authorization":{"mode":"Webhook"},"evictionHard":{"memory.available":"1Gi"},"featureGates":{"A":true},"logging":{"verbosity":4},"maxPods":42}`
	const works = "maxPods: 42"
	kubelet := func(flags string) files { return service("kubelet", "/usr/bin/kubelet "+flags) }
	for _, c := range []struct {
		host, more files
		want       string
	}{
		{kubelet("--max-pods 42 --feature-gates=A=true,B=false --node-ip=10.0.0.1"), nil, works},
		{kubelet("--max_pods=50"), nil, "override maxPods"},
		{kubelet("-v 2"), nil, "override logging.verbosity"},
		{kubelet("--authorization-mode=AlwaysAllow"), nil, "override authorization.mode"},
		{kubelet("--eviction-hard=nodefs.available<5%"), nil, "override evictionHard"},
		{kubelet("--feature-gates=B=true,A=false"), nil, "override featureGates.A"},
		{kubelet("$A\nEnvironment=\"A=--node-ip=10.0.0.1 --max-pods=50\" B=1"), nil, "override maxPods"},
		{kubelet("--config-dir=/k"), files{"/k/10-early.conf": "maxPods: 1", "/k/zz.conf": "evictionHard: {nodefs.available: 1%}"}, works},
		{kubelet("--config-dir=/k"), files{"/k/late/a.conf": "maxPods: 1"}, "/k/late/a.conf would override maxPods"},
		{service("kubelet", "/opt/start-kubelet.sh"), nil, "give it --config-dir="},
		{service("rke2-agent", "/usr/bin/rke2 agent"), files{"/etc/rancher/rke2/config.yaml": "data-dir: /data"}, "/data/agent/etc/kubelet.conf.d/99-mcagent.conf"},
		{service("k3s", "/usr/bin/k3s server --kubelet-arg --max-pods=50"), nil, "override maxPods"},
		{nil, nil, "no kubelet.service"},
	} {
		h := hostWith(c.host, c.more)
		r, err := KubeletFiles(h, &config.Resolved{Kubelet: settings})
		rig.Contains(t, fmt.Sprint(len(r.Files) > 0 && err == nil, shown(h, r, err)), c.want)
		rig.Equal(t, "it is an error, with "+c.want, err != nil, c.want != works && !strings.HasPrefix(c.want, "/data"))
	}
}

var quay = &config.Resolved{Mirrors: []config.Mirrors{{Source: "quay.io", ByDigest: []string{"mirror.example"}}}}

func TestContainerdGetsItsConfigPathByTheLeastEdit(t *testing.T) {
	const (
		set      = "config_path = \"/etc/containerd/certs.d\" # Set by mcagent, for the mirror sets.\n"
		registry = "[plugins.\"io.containerd.grpc.v1.cri\".registry]\n"
		images   = "version = 3\n[plugins.'io.containerd.transfer.v1.local']\n  config_path = ''\n[plugins.'io.containerd.cri.v1.images'.registry]\n"
	)
	for own, want := range map[string]string{
		"":                           "version = 2\n\n" + registry + set,
		"version = 2":                "version = 2\n" + registry + set,
		"version = 2\r\n" + registry: "version = 2\r\n" + registry + set,
		"version = 2\n" + registry + "  config_path = \"\"\n[cgroup]\n":            "version = 2\n" + registry + "  " + set + "[cgroup]\n",
		images + "  config_path = ''\n":                                            images + "  " + set,
		images + "  config_path = '/etc/containerd/certs.d:/etc/docker/certs.d'\n": images + "  " + set,
	} {
		r, err := MirrorFiles(hostWith(service("containerd", "/usr/bin/containerd"), files{defaultContainerdConfig: own}), quay)
		rig.Must(t, err)
		rig.Equal(t, "the edited config", r.Files[0].Apply(own), want)
		rig.Equal(t, "the config with the edit undone", r.Files[0].Undo(want), own)
	}
}

func TestMirrorsSuitTheRuntime(t *testing.T) {
	const registry = "version = 2\n[plugins.\"io.containerd.grpc.v1.cri\".registry]\n"
	containerd := func(text string, more files) files {
		all := service("containerd", "/usr/bin/containerd")
		all[defaultContainerdConfig] = text
		maps.Copy(all, more)
		return all
	}
	for want, host := range map[string]files{
		"/hosts/quay.io/hosts.toml":      containerd(registry+"config_path = '/hosts'", nil),
		"/etc/containerd/d/cri.toml:":    containerd("version = 2\nimports = ['d/*.toml']", files{"/etc/containerd/d/cri.toml": registry}),
		"has registry.mirrors":           containerd(registry+"mirrors.'docker.io'.endpoint = ['https://m']", nil),
		"the host or the config has":     containerd("", files{defaultHostsDir + "/quay.io/hosts.toml": "server = 'x'"}),
		ownRegistries:                    containerd("disabled_plugins = ['cri']", files{"/usr/bin/podman": ""}),
		"Docker":                         service("kubelet", "/usr/bin/kubelet --container-runtime-endpoint=unix:///run/cri-dockerd.sock"),
		"its runtime is not known":       service("kubelet", "/usr/bin/kubelet"),
		"a table of its own for quay.io": {"/usr/bin/podman": "", registriesConf: "[[registry]]\nprefix = 'quay.io'\nlocation = 'elsewhere.example'"},
	} {
		h := hostWith(host)
		r, err := MirrorFiles(h, quay)
		rig.Contains(t, shown(h, r, err), want)
	}
}

func TestEachRuntimeGetsTheSameMirrors(t *testing.T) {
	h := hostWith(service("k3s", "/usr/bin/k3s server -d /d"), files{
		"/usr/bin/podman": "", registriesConf: "[[registry]]\nlocation = 'quay.io'\nblocked = true",
		"/d/agent/etc/containerd/certs.d/b.example/ca.crt": "",
	})
	r, err := MirrorFiles(h, &config.Resolved{Mirrors: []config.Mirrors{
		{Source: "docker.io", ByDigest: []string{"a.example/hub"}, ByTag: []string{"b.example"}, NeverContactSource: true},
		{Source: "quay.io", ByDigest: []string{"localhost:5000"}},
	}})
	rig.Equal(t, "the files", shown(h, r, err), `/d/agent/etc/containerd/certs.d/docker.io/hosts.toml:
server = "https://b.example"
capabilities = ["pull", "resolve"]
ca = ["/d/agent/etc/containerd/certs.d/b.example/ca.crt"]

[host."https://a.example/v2/hub"]
capabilities = ["pull"]
override_path = true
/d/agent/etc/containerd/certs.d/quay.io/hosts.toml:

[host."http://localhost:5000"]
capabilities = ["pull"]
skip_verify = true
/etc/containers/registries.conf.d/99-mcagent-mirrors.conf:
[[registry]]
  location = "docker.io"
  blocked = true

  [[registry.mirror]]
    location = "a.example/hub"
    pull-from-mirror = "digest-only"

  [[registry.mirror]]
    location = "b.example"
    pull-from-mirror = "tag-only"

[[registry]]
  location = "quay.io"
  blocked = true

  [[registry.mirror]]
    location = "localhost:5000"
    pull-from-mirror = "digest-only"
    insecure = true
`)
}
