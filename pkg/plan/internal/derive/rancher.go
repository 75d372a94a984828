package derive

import (
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/document"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
)

// rancherPodKeys are the settings of k3s and RKE2 that shape the network, the
// storage or the runtime of a pod, which runs on over their restart.
var rancherPodKeys = []string{
	"cni", "flannel-backend", "flannel-iface", "cluster-cidr", "service-cidr", "cluster-dns", "cluster-domain", "disable-kube-proxy",
	"disable-network-policy", "data-dir", "snapshotter", "docker", "container-runtime-endpoint", "selinux",
}

// deriveRancher reboots for a change to k3s or RKE2 that running pods do not take up. The rule itself restarts for any other.
func deriveRancher(c *Context) {
	service := rancherService(c)
	if path.Base(path.Dir(c.Name)) == "kubelet.conf.d" {
		derivePlacement(c, service)
		return
	}
	old, oldFlags := rancherSettings(c.Old, c.Name)
	next, nextFlags := rancherSettings(c.Next, c.Name)
	if MovesPods(oldFlags, nextFlags) {
		c.RebootToPlacePods(service, "running pods do not take up the kubelet's new flags")
	}
	for _, key := range rancherPodKeys {
		if old[key] != next[key] {
			c.reboot("running pods do not take up a new " + key)
		}
	}
}

// rancherService gives the service that reads the changed file: the agent's, unless the server's runs.
func rancherService(c *Context) string {
	server, agent := "k3s.service", "k3s-agent.service"
	if strings.Contains(c.Name, "rke2") {
		server, agent = "rke2-server.service", "rke2-agent.service"
	}
	if c.Units.Runs(server) {
		return server
	}
	return agent
}

// rancherSettings gives a file's rancherPodKeys as JSON, and the flags that it passes to the kubelet.
func rancherSettings(v *hostview.View, file string) (settings map[string]string, flags []string) {
	if !strings.Contains(file, "/config.yaml") {
		return nil, nil
	}
	text, _ := v.Read(file)
	docs, err := document.Parse(file, text)
	if err != nil || len(docs) == 0 {
		return nil, nil
	}
	settings = map[string]string{}
	for _, n := range docs[0].Items() {
		// A key that ends in + adds to that of an earlier file.
		switch key := strings.TrimSuffix(n.Key, "+"); {
		case key == "kubelet-arg":
			for _, arg := range append([]*document.Node{n}, n.Items()...) {
				flags = append(flags, "--"+strings.TrimLeft(arg.Str(), "-"))
			}
		case slices.Contains(rancherPodKeys, key):
			settings[key] = string(n.JSON())
		}
	}
	return settings, flags
}
