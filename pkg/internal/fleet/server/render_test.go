package server_test

import (
	"testing"

	"github.com/mcagent/mcagent/pkg/internal/fleet/wire"
	"github.com/mcagent/mcagent/test/rig"
)

// If one of these names changed, an upgrade of the server would roll out to every host. Never update them.
func TestRenderNamesAreStable(t *testing.T) {
	t.Parallel()
	const config = `{variant: fcos, version: 1.5.0, kernel_arguments: {should_exist: [nosmt]},
  passwd: {users: [{name: core, ssh_authorized_keys: [ssh-ed25519 AAAA]}]},
  systemd: {units: [{name: web.service, enabled: true, contents: "[Service]\nExecStart=/bin/web <a> &\n"}]},
  storage: {files: [{path: /etc/motd, mode: 0600, contents: {inline: hello}}]}}`
	const policy = `apiVersion: mcagent.io/v1
kind: Policy
metadata: {name: motd}
spec: {rules: [{paths: [/etc/motd], actions: [none]}]}`
	for want, files := range map[string]rig.Files{
		"rendered-all-9f2f731990a1d1e18aca7304584e8b59": {"a.bu": config},
		"rendered-web-c0a931e3c99f898d5f9e970bc4776160": {"a.bu": config, "policy.yaml": policy, "pool.yaml": pool("web", "web", "1")},
	} {
		s := newFleet(t, files).start().until("the render", func(s wire.Status) bool { return len(s.Pools) == 1 && s.Pools[0].Config != "" })
		rig.Equal(t, "the name", s.Pools[0].Config, want)
	}
}
