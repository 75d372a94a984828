//go:build e2e

package rules

import (
	"strings"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

// TestServersBesideContainers shares one host among the rules that must not mistake, or harm, a container.
func TestServersBesideContainers(t *testing.T) {
	t.Parallel()
	h := host{rig.New(t, rig.Options{Debian13: true, Network: rig.NewNetwork(t), Enable: []string{"nginx.service", "nftables.service"}})}
	h.WriteFile("/etc/mcagent/policy.d/quick.yaml", rig.Policy(), 0o644)
	h.Boot()
	h.ImportBusybox()
	get := func(port string) string {
		return "curl -s -m 5 --retry 5 --retry-all-errors http://127.0.0.1:" + port + "/page"
	}

	// The host has no HAProxy, so its rule leaves the file to the container that mounts it.
	files := rig.Files{
		"/etc/haproxy/haproxy.cfg": "one",
		"/etc/containers/systemd/proxy.container": "[Container]\nImage=" + rig.BusyboxImage + "\nPublishPort=8080:80\nRunInit=true\n" +
			"Volume=/etc/haproxy/haproxy.cfg:/www/page:ro\nExec=httpd -f -h /www\n[Install]\nWantedBy=multi-user.target\n",
		"/etc/nginx/conf.d/site.conf": "server { listen 8081; return 200 site; }",
	}
	h.apply(0, files)
	files = files.With("/etc/haproxy/haproxy.cfg", "two")
	h.apply(0, files)
	h.shows(get("8080"), "two")

	// The ruleset flushes Podman's port forwarding, which comes back with no restart of the container.
	pid := h.Property("proxy.service", "MainPID")
	files = files.With("/etc/nftables.conf", "flush ruleset\ntable inet mine {\n}\n")
	h.apply(0, files)
	h.shows("nft list tables | sort", "table inet mine\ntable inet netavark")
	h.shows(get("8080"), "two")
	rig.Equal(t, "the container's process", h.Property("proxy.service", "MainPID"), pid)

	// nginx -t and a reload both succeed with an address that is taken, and the old config would go on.
	out := h.apply(1, files.With("/etc/nginx/conf.d/site.conf", "server { listen 8080; return 200 moved; }"))
	if !strings.Contains(out, "restart nginx.service") {
		t.Errorf("the plan does not restart nginx:\n%s", out)
	}
	h.shows(get("8081"), "site")
}
