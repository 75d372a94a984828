package kubenode

import (
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
)

const (
	containerdUnit = "containerd.service"
	crioUnit       = "crio.service"
)

// MirrorFiles gives the files for c.Mirrors, for each runtime that pulls the host's images.
func MirrorFiles(h Host, c *config.Resolved) (Result, error) {
	if len(c.Mirrors) == 0 {
		return Result{}, nil
	}
	g := newGenerator(h, c)
	err := g.writeMirrors()
	return g.Result, err
}

func (g *generator) writeMirrors() error {
	k, runtimes := g.findKubelet(), g.inUse(containerdUnit, crioUnit)
	var served bool
	var err error
	switch {
	case k != nil && usesDocker(k):
		return errors.New("this node's pods run on Docker, which has no such mirrors; move it to containerd or CRI-O")
	case k != nil && k.rancher != nil && k.rancher.hasOwnRuntime():
		served, err = true, g.writeRancherHosts(k.rancher)
	case slices.Contains(runtimes, containerdUnit):
		served, err = g.writeContainerdHosts()
	}
	hasCRIO := slices.Contains(runtimes, crioUnit)
	hasPodman := g.Exists("/usr/bin/podman") || g.Exists("/usr/local/bin/podman")
	switch served = served || hasCRIO; {
	case err != nil:
		return err
	case !served && g.Incomplete:
		g.Assumptions = append(g.Assumptions, "the runtime is CRI-O; containerd gets hosts.toml files instead, and drains once if it has no config_path")
		for _, m := range g.config.Mirrors {
			if err := checkSourceForContainerd(m.Source); err != nil {
				g.Warnings = append(g.Warnings, "a node with containerd would refuse the mirror sets: "+err.Error())
			}
		}
		return g.writeRegistriesConf()
	case !served && k != nil:
		return errors.New("this node has neither crio.service nor a containerd.service that serves the kubelet, so its runtime is not known")
	case hasCRIO || hasPodman:
		return g.writeRegistriesConf()
	case !served:
		// A mirror set is for all pools, and so reaches hosts that run no containers.
		g.Warnings = append(g.Warnings, "the mirror sets have no effect on this host, which has no CRI-O, no Podman and no containerd for Kubernetes")
	}
	return nil
}

func usesDocker(k *kubelet) bool {
	if k.rancher != nil {
		return k.rancher.settings.Value("--docker") == "true"
	}
	return strings.Contains(k.flags.Value("--container-runtime-endpoint"), "cri-docker")
}

// isLoopback reports whether a mirror is on the node itself. Such a one may speak plain HTTP, as containerd allows by itself.
func isLoopback(mirror string) bool {
	host, _, _ := strings.Cut(mirror, "/")
	host, _, _ = strings.Cut(host, ":")
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}
