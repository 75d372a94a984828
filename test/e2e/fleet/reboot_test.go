//go:build e2e

package fleet

import (
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

const flagUnit = `[Service]
Type=oneshot
ExecStart=touch /var/run/reboot-required
[Install]
WantedBy=multi-user.target
`

func TestAFlagThatEachBootRaisesRebootsOnceAndALostServerShows(t *testing.T) {
	f := start(t)
	h := f.hosts[0]
	f.server.WriteFile("/etc/mcagent/fleet.d/pool.yaml", `apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfigPool
metadata: {name: all}
spec:
  nodeSelector: {matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}
  machineConfigSelector: {matchExpressions: [{key: unused, operator: DoesNotExist}]}
  rebootWhenRequired: true
`, 0o600)
	boot := h.BootID()
	h.WriteFile("/etc/systemd/system/flag.service", flagUnit, 0o644)
	h.Sh("systemctl enable --now flag")
	h.WaitReboot(boot)
	f.shows("h1 .*reboot flag is stuck")
	f.converges(1, "one")
	const metrics = "curl -fsS 127.0.0.1:8797/metrics"
	rig.Contains(t, h.Sh(metrics), "mcagent_reboot_flag_stuck 1\n", "mcagent_reboot_wanted_timestamp_seconds 0\n")

	f.server.Run("systemctl", "stop", "mcagent-server")
	h.Await("the outage", `mcagent status | grep 'Source: *out of reach since'; mcagent status -o json | grep sourceUnreachable
		systemctl status mcagent | grep 'Status:.*out of reach since'; `+metrics+` | grep '^mcagent_source_unreachable_timestamp_seconds [1-9]'`)
	f.server.Run("systemctl", "start", "mcagent-server")
	h.Await("its end", `test -z "$({ mcagent status; systemctl show -p StatusText mcagent; } | grep 'out of reach')" && `+metrics+` | grep -x 'mcagent_source_unreachable_timestamp_seconds 0'`)
	f.converges(1, "one")
	rig.Equal(t, "the boots", [3]int{h.Boots(), f.hosts[1].Boots(), f.hosts[2].Boots()}, [3]int{2, 1, 1})
}
