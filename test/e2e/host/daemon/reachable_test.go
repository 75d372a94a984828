//go:build e2e

package daemon

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

// startWithServer boots a host that follows a server on its own loopback, with the shipped units.
func startWithServer(t *testing.T) host {
	t.Helper()
	t.Parallel()
	h := host{rig.New(t, rig.Options{})}
	for _, unit := range []string{"mcagent.service", "mcagent-server.service"} {
		text, err := os.ReadFile(filepath.Join(rig.Repo(t), "systemd", unit))
		rig.Must(t, err)
		h.WriteFile("/usr/lib/systemd/system/"+unit, string(text)+"[Service]\nRestartSec=200ms\n", 0o644)
	}
	h.WriteFile("/etc/mcagent/daemon.env", "MCAGENT_FLAGS=--server 127.0.0.1\n", 0o644)
	h.WriteFile(settingsFile, quick+"retry: {initial: 1h, max: 1h}\n", 0o644)
	h.WriteFile("/etc/mcagent/policy.d/test.yaml", rig.Policy("rules:", "- {paths: [/etc/script], actions: [run: [sh, /etc/script]]}"), 0o644)
	h.Boot()
	h.Sh(`mcagent certs /root/pki --server 127.0.0.1 --host h1; mkdir /etc/mcagent/fleet.d
		cp -r /root/pki/server /etc/mcagent/server-tls; cp -r /root/pki/hosts/h1 /etc/mcagent/tls`)
	h.publish(script("nft flush ruleset"))
	h.Run("systemctl", "enable", "--now", "mcagent-server", "mcagent")
	h.Reaches("Done", 1)
	return h
}

func script(text string) rig.Files { return rig.Files{"/etc/script": text} }

func (h host) publish(files rig.Files) {
	h.WriteFile("/root/next", files.Butane(), 0o600)
	h.Run("mv", "/root/next", "/etc/mcagent/fleet.d/all.bu")
}

func (h host) awaitLog(text string) {
	h.T.Helper()
	h.Await(text, "journalctl -q -u mcagent | grep -q '"+text+"'")
}

func TestAnAgentThatRestartsOnBadFlagsGetsItsOldOnesBack(t *testing.T) {
	h := startWithServer(t)
	h.publish(script("nft flush ruleset").With("/etc/mcagent/daemon.env", "MCAGENT_FLAGS=\n"))
	h.awaitLog("no longer name a server")
	// The new daemon follows the empty directory, so the update is left to the guard.
	h.Run("systemctl", "kill", "--signal=KILL", "mcagent")
	rig.Contains(t, h.Reaches("Degraded", 1).Failure.Error, "cuts the host off")

	h.publish(script("nft flush ruleset").With("/etc/mcagent/daemon.env", "MCAGENT_FLAGS=--server 127.0.0.1:7447\n"))
	h.Reaches("Done", 3)
}

func TestAFirewallIsToldFromAServerThatIsDown(t *testing.T) {
	h := startWithServer(t)
	const outage = "nft flush ruleset; [ -e /run/once ] || systemctl stop mcagent-server; touch /run/once"
	h.publish(script(outage))
	s := h.Until("the update to be put off", func(s rig.Status) bool { return s.Update == nil && h.Exists("/run/once") && s.Daemon.Waiting != "" })
	rig.Equal(t, "the failure", s.Failure.Error+s.Daemon.LastError, "")
	rig.Equal(t, "the generation", s.Generation, 1)
	h.Run("systemctl", "start", "mcagent-server")
	h.Reaches("Done", 2)

	// The open connection lives on, and only new ones are refused.
	h.publish(script("nft 'table inet wall { chain in { type filter hook input priority 0; tcp dport 7447 tcp flags syn reject; }; }'"))
	rig.Contains(t, h.Reaches("Degraded", 2).Failure.Error, "cuts the host off", "cannot connect to the server")
}
