//go:build e2e

package fleet

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

func TestSSHDRefusesARevokedKeyDuringAnUpdateAndAfterTheGuardHasRolledItBack(t *testing.T) {
	t.Parallel()
	m := rig.Start(t, rig.Options{Hostname: "h1"})
	m.WriteFile("/etc/mcagent/policy.d/app.yaml", `{apiVersion: mcagent.io/v1, kind: Policy, spec: {rules: [
  {name: app, paths: [/etc/app], actions: [{run: [/usr/local/bin/app]}], onFailure: rollback}]}}`, 0o644)
	// The command hangs at first, and fails once the daemon is dead, for as long as the file is there.
	m.WriteFile("/usr/local/bin/app", "#!/bin/sh\ntest -e /etc/app || exit 0\nmkdir /run/hanging && exec sleep 600\n", 0o755)
	m.Sh(`for name in alice bob carol; do ssh-keygen -q -t ed25519 -N '' -f /root/$name; done
		systemctl start ssh; mkdir /root/fleet`)
	publish := func(files string, names ...string) {
		var keys []string
		for _, name := range names {
			keys = append(keys, m.Sh("cat /root/"+name+".pub"))
		}
		m.WriteFile("/root/next", fmt.Sprintf(`{variant: fcos, version: 1.5.0, storage: {files: [%s]},
  passwd: {users: [{name: ops, ssh_authorized_keys: [%q]}]}}`, files, strings.Join(keys, "\n")), 0o600)
		m.Run("mv", "/root/next", "/root/fleet/all.bu")
	}
	login := func(name string) string {
		return "ssh -i /root/" + name + " -o BatchMode=yes -o StrictHostKeyChecking=no ops@127.0.0.1 true"
	}
	refused := func(name string) string { return login(name) + " 2>&1 | grep 'Permission denied'" }
	publish("", "alice", "bob")
	m.Sh(`systemd-run -q -p Type=notify mcagent serve /root/fleet --plaintext --metrics off
		systemd-run -q --unit=agent mcagent daemon --server 127.0.0.1 --plaintext`)
	m.Await("alice to log in", login("alice"))

	// This update rewrites Alice's line, so its way back has her key.
	const app = "{path: /etc/app, contents: {inline: x}}"
	m.Sh("sed -i 's/$/ edited/' /root/alice.pub")
	publish(app, "alice", "bob")
	m.Await("the update to hang", "test -d /run/hanging")
	publish(app, "bob", "carol")
	m.Await("sshd to refuse alice", refused("alice"))
	m.Sh(login("bob") + " && " + refused("carol"))
	fingerprint := m.Sh("ssh-keygen -lf /root/alice.pub | cut -d' ' -f2")
	m.Await("the status to show it", "mcagent status --server 127.0.0.1 --plaintext | grep -F 'Revoked on 1 node(s) whose config still has them: "+fingerprint+" of ops'")

	m.Sh("systemctl kill -s KILL agent; systemctl start --no-block mcagent-guard.service")
	m.Await("the guard to roll back", "test ! -e /etc/app && ! mcagent status | grep Phase:")
	m.Sh(login("bob") + " && " + refused("alice"))
	m.Mcagent(0, "verify")
	rig.Contains(t, m.Mcagent(0, "history"), fingerprint)
	rig.Contains(t, m.Sh("journalctl -u agent -o verbose"), "Removed an SSH key", fingerprint)
}
