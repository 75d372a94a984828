//go:build e2e

package daemon

import (
	"strings"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

func TestTheHostFollowsItsDirectory(t *testing.T) {
	t.Parallel()
	h := start(t, nil, "")
	pid := h.Property("web.service", "MainPID")
	h.putConfig(conf("two"))
	h.Reaches("Done", 2)
	if h.serves("two"); h.Property("web.service", "MainPID") == pid {
		t.Error("the service was not restarted")
	}

	h.putConfig(rebooting("three"))
	h.Reaches("Done", 3)
	h.serves("three")
	rig.Equal(t, "boots", h.Boots(), 2)
	h.Await("the daemon's status line", "systemctl show -p StatusText mcagent | grep 'Done at generation 3'")
	rig.Contains(t, h.Sh("curl -fsS 127.0.0.1:8797/metrics 127.0.0.1:8797/readyz"), "mcagent_generation 3", `mcagent_state{state="Done"} 1`)
	h.Sh("journalctl MCAGENT_GENERATION=3 MCAGENT_PHASE=write | grep mcagent")

	// An empty source is no order to remove all, and a swapped link is an edit.
	h.Run("rm", source)
	rig.Contains(t, h.Reaches("Degraded", 3).Daemon.LastError, "no config")
	h.WriteFile("/srv/b/host.bu", rebooting("three").With("/etc/data", "b").Butane(), 0o600)
	h.WriteFile("/srv/c/host.bu", rebooting("three").With("/etc/data", "c").Butane(), 0o600)
	h.Sh("ln -s b /srv/current; ln -s /srv/current/host.bu " + source)
	h.Reaches("Done", 4)
	h.Sh("ln -s c /srv/next; mv -T /srv/next /srv/current")
	h.Reaches("Done", 5)
	rig.Equal(t, "the file", h.ReadFile("/etc/data"), "c")
}

func TestABrokenConfigBacksOffAndRecoversAtOnce(t *testing.T) {
	t.Parallel()
	h := start(t, nil, "retry: {initial: 100ms, disruptiveTries: 100}\n")
	h.putConfig(conf("broken"))
	h.Until("three attempts", func(s rig.Status) bool { return s.Daemon.Attempts >= 3 })
	h.configure("retry: {initial: 1h, max: 1h}\n")
	h.Await("the new settings", "journalctl -u mcagent | grep 'Read the settings again'")
	h.Mcagent(0, "retry")
	h.Await("a long wait", `mcagent status -o json | grep -q '"attempts": 1,' && mcagent status | grep 'next is at'`)
	h.Run("systemctl", "restart", "mcagent")
	s := h.Reaches("Degraded", 1)
	rig.Contains(t, s.Daemon.LastError, "web.service")
	rig.Equal(t, "attempts", s.Daemon.Attempts, 1)
	h.serves("one")

	h.WriteFile(source, "variant: [", 0o600)
	h.Until("the syntax error", func(s rig.Status) bool { return strings.Contains(s.Daemon.LastError, source+":1") })
	h.putConfig(conf("mended"))
	rig.Equal(t, "the last error", h.Reaches("Done", 2).Daemon.LastError, "")
}

func TestAConfigThatFailsAfterItsRebootIsGivenUp(t *testing.T) {
	t.Parallel()
	h := start(t, nil, "retry: {initial: 100ms}\n")
	h.putConfig(rebooting("broken"))
	h.Until("it to give up", func(s rig.Status) bool { return s.Daemon.GaveUp && s.Update == nil })
	h.serves("one")
	rig.Equal(t, "boots, for two tries and their rollbacks", h.Boots(), 5)
}

func TestAnUpgradeInMidUpdateLosesNothing(t *testing.T) {
	t.Parallel()
	h := start(t, nil, "")
	pid := h.Property("mcagent.service", "MainPID")
	h.putConfig(conf("held"))
	h.Await("the restart to begin", "grep held /run/serving")
	h.install("1.0.1")
	h.Run("touch", "/run/go")
	h.Reaches("Done", 2)
	h.serves("held")
	h.Await("the new daemon", "systemctl is-active mcagent && test $(systemctl show -P MainPID mcagent) != "+pid)

	h.Run("dpkg", "--purge", "mcagent")
	rig.Equal(t, "the file after a purge", h.ReadFile("/etc/web.conf"), "held")
	h.install("1.0.1")
	h.Reaches("Done", 2)
	rig.Contains(t, h.Mcagent(1, "release"), "stop it first")
	h.Sh("systemctl disable --now mcagent; echo original >/etc/web.conf; mcagent release")
	h.Reaches("Done", 0)
}

func TestTheAgentRestartsLastAndOnceForItsOwnFiles(t *testing.T) {
	t.Parallel()
	h := start(t, nil, "")
	h.putConfig(conf("two").With(settingsFile, "metrics: {listen: '127.0.0.1:9000'}\n").
		With("/etc/systemd/system/mcagent.service.d/nice.conf", "[Service]\nNice=3\n"))
	h.Await("the new settings", "curl -fsS 127.0.0.1:9000/readyz")
	h.Reaches("Done", 2)
	h.serves("two")
	starts := h.Sh(`journalctl -o cat _PID=1 | grep -oE '^Started (web|mcagent)\.service' | tr '\n' ,`)
	rig.Equal(t, "starts", starts, "Started mcagent.service,Started web.service,Started web.service,Started mcagent.service,")
}

func TestALocalChangeNeedsAHold(t *testing.T) {
	t.Parallel()
	h := start(t, nil, "")
	h.WriteFile("/root/local.bu", conf("local").Butane(), 0o600)
	rig.Contains(t, h.Mcagent(1, "apply", "/root/local.bu"), "--hold")
	h.Mcagent(0, "apply", "--hold", "/root/local.bu")
	h.putConfig(conf("two"))
	h.Until("the hold", func(s rig.Status) bool { return s.Held && s.Daemon.Waiting != "" })
	h.serves("local")
	h.Mcagent(0, "retry")
	h.Until("the source's config", func(s rig.Status) bool { return !s.Held && s.State == "Done" && h.ReadFile("/run/serving") == "two" })
}

func TestObservingAndLeavingTheRebootToOthers(t *testing.T) {
	t.Parallel()
	h := start(t, nil, "")
	h.configure("observeOnly: true\n")
	h.putConfig(rebooting("two"))
	h.Until("the plan", func(s rig.Status) bool { return strings.Contains(s.Daemon.Waiting, "disruption reboot") })
	rig.Equal(t, "the file", h.ReadFile("/etc/web.conf"), "one")

	h.configure("reboot: external\n")
	h.Await("the request", "test -e /var/run/reboot-required")
	rig.Equal(t, "boots", h.Boots(), 1)
	h.Reboot()
	h.Reaches("Done", 2)
	h.serves("two")
}

func TestASecondDaemonOnlyChecksOrIsRefused(t *testing.T) {
	t.Parallel()
	h := start(t, nil, "")
	rig.Contains(t, h.Mcagent(0, "daemon", "--check", "--server", "127.0.0.1", "--plaintext"), "valid")
	rig.Contains(t, h.Mcagent(1, "daemon", "--server", "127.0.0.1", "--plaintext"), "another is running")
	h.Sh("test ! -e /var/lib/mcagent/server")
	rig.Contains(t, h.Mcagent(1, "daemon", "--name", "web1"), "give --server")
}
