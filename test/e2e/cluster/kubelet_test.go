//go:build e2e

package cluster

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/mcagent/mcagent/test/rig"
)

func kubeletConfig(settings string) string {
	return `apiVersion: machineconfiguration.openshift.io/v1
kind: KubeletConfig
metadata: {name: test}
spec:
  machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/worker: ""}}
  kubeletConfig: ` + settings
}

// Neither source is there, so a pod can start only from the mirror.
const mirrorSets = `apiVersion: config.openshift.io/v1
kind: ImageDigestMirrorSet
metadata: {name: test}
spec:
  imageDigestMirrors: [{source: "127.0.0.1:1", mirrors: ["127.0.0.1:5000/cache"], mirrorSourcePolicy: NeverContactSource}]
---
apiVersion: config.openshift.io/v1
kind: ImageTagMirrorSet
metadata: {name: test}
spec:
  imageTagMirrors: [{source: "127.0.0.1:2", mirrors: ["127.0.0.1:5000/cache"]}]`

// serveMirror serves cache/app:1, which no node has, on a node's own loopback. It returns the image's digest.
func (s *site) serveMirror(m *rig.Machine) string {
	server := &http.Server{Handler: registry.New(registry.Logger(log.New(io.Discard, "", 0)))}
	listener := s.Network.Listen(0)
	go func() { _ = server.Serve(listener) }()
	s.t.Cleanup(func() { _ = server.Close() })

	archive := m.ReadFile("/opt/images/pause.tar")
	image, err := tarball.Image(func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(archive)), nil }, nil)
	rig.Must(s.t, err)
	layer, err := random.Layer(64, types.DockerLayer)
	rig.Must(s.t, err)
	image, err = mutate.AppendLayers(image, layer)
	rig.Must(s.t, err)
	tag, err := name.NewTag(listener.Addr().String()+"/cache/app:1", name.Insecure)
	rig.Must(s.t, err)
	rig.Must(s.t, remote.Write(tag, image, remote.WithTransport(&http.Transport{DialContext: s.Network.DialContext})))
	digest, err := image.Digest()
	rig.Must(s.t, err)

	m.Run("systemd-run", "--unit=mirror", "--socket-property=ListenStream=127.0.0.1:5000", "/lib/systemd/systemd-socket-proxyd", listener.Addr().String())
	return digest.String()
}

func (s *site) kubeletAndMirrors() {
	s.declare("/etc/motd", "one")
	s.converges()
	n1 := s.nodes[0]
	pods, containerd := s.node(n1.Name).Status.Capacity.Pods().Value(), n1.ReadFile("/etc/containerd/config.toml")

	s.Apply(s.t, kubeletConfig("{maxPod: 57}"))
	s.shows("cannot be rendered", "kubeletconfig/test", `did you mean "maxPods"?`)
	s.Apply(s.t, kubeletConfig("{maxPods: 57}"), mirrorSets)
	for _, m := range s.nodes {
		s.until(m.Name, "the new capacity", func(n *corev1.Node) bool { return n.Status.Capacity.Pods().Value() == 57 })
	}
	s.converges()

	images := map[string]string{"by-digest": "127.0.0.1:1/app@" + s.serveMirror(n1), "by-tag": "127.0.0.1:2/app:1"}
	for pod, image := range images {
		s.kubectl("run", pod, "--image="+image, "--image-pull-policy=Always", fmt.Sprintf(`--overrides={"spec": {"nodeName": %q}}`, n1.Name))
	}
	s.kubectl("wait", "--for=condition=Ready", "pod/by-digest", "pod/by-tag", "--timeout=2m")
	s.kubectl("delete", "pod/by-digest", "pod/by-tag")

	// The kubelet starts on another CPU manager only without its checkpoint, on the way there and back.
	hasPolicy := func(policy string) {
		for _, m := range s.nodes {
			m.Await("the CPU manager "+policy, `grep -q '"policyName":"`+policy+`"' /var/lib/kubelet/cpu_manager_state`)
		}
	}
	s.Apply(s.t, kubeletConfig(`{maxPods: 57, cpuManagerPolicy: static, reservedSystemCPUs: "0"}`))
	s.converges()
	hasPolicy("static")

	s.kubectl("delete", "kubeletconfig/test", "idms/test", "itms/test")
	s.converges()
	hasPolicy("none")
	for _, m := range s.nodes {
		s.until(m.Name, "the node's own capacity", func(n *corev1.Node) bool { return n.Status.Capacity.Pods().Value() == pods })
		rig.Equal(s.t, "containerd's config", m.ReadFile("/etc/containerd/config.toml"), containerd)
		m.Sh("test ! -e /etc/containerd/certs.d; test ! -e /etc/kubernetes/mcagent.conf.d; test ! -e /etc/systemd/system/kubelet.service.d")
	}
}
