//go:build e2e

package fleet

import (
	"fmt"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
	"github.com/mcagent/mcagent/test/sample"
)

func TestTheReleasedAgentRefusesEachNewKey(t *testing.T) {
	t.Parallel()
	m := rig.Start(t, rig.Options{Hostname: "h1", ReadOnlyBinds: map[string]string{"/usr/local/bin/released": rig.Released(t)}})
	publish := func(config string) {
		m.WriteFile("/root/next", config, 0o600)
		m.Run("mv", "/root/next", "/etc/mcagent/fleet.d/all.bu")
	}
	m.Run("mkdir", "-p", "/etc/mcagent/fleet.d")
	publish(rig.Files{"/etc/motd": "one"}.Butane())
	m.Sh(`mcagent certs /root/pki --server 127.0.0.1 --host h1 --operator admin
		cp -r /root/pki/server /etc/mcagent/server-tls; cp -r /root/pki/hosts/h1 /etc/mcagent/tls
		systemd-run mcagent serve /etc/mcagent/fleet.d; systemd-run /usr/local/bin/released daemon --server 127.0.0.1`)
	shows := func(pattern string) {
		t.Helper()
		m.Await(pattern, "mcagent status --tls /root/pki/operators/admin --server 127.0.0.1 | tee /dev/stderr | grep -E '"+pattern+"'")
	}
	shows("^h1 +all +1 +Applied")

	generation := 1
	for key, config := range sample.NewKeys {
		generation++
		publish(config)
		shows(fmt.Sprintf("^h1 +all +%d +Failed .*unknown", generation))
		rig.Equal(t, "the file after a config with "+key, m.ReadFile("/etc/motd"), "one")
		rig.Equal(t, "a new file after a config with "+key, m.Exists("/etc/a"), false)
	}

	publish(rig.Files{"/etc/motd": "two"}.Butane())
	m.Await("a config with no new key", "grep -x two /etc/motd")
}
