//go:build e2e

package daemon

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

// Nothing but an open shows that this program reads /etc/NAME/settings.
const readerProgram = `#!/bin/sh
read -r word </etc/$1/settings
echo $word >/run/$1.seen
exec sleep 100000
`

// addService installs a service that no config declares.
func (h host) addService(name, settings string) {
	h.T.Helper()
	h.WriteFile("/usr/lib/systemd/system/"+name+".service", "[Service]\n"+settings+"\n[Install]\nWantedBy=multi-user.target\n", 0o644)
	h.Run("systemctl", "daemon-reload")
}

// explains waits until the command line knows that the daemon saw a unit open a file.
func (h host) explains(file, unit string) {
	h.T.Helper()
	h.Await(unit+" to be the reader of "+file, "mcagent explain "+file+" | grep 'saw "+unit+" open'")
}

func TestTheDaemonSeesWhoReadsAFile(t *testing.T) {
	t.Parallel()
	h := start(t, nil, "reboot: external\n")
	h.WriteFile("/usr/bin/reader", readerProgram, 0o755)
	files := conf("one")
	for _, name := range []string{"plain", "sandboxed", "early", "moved", "frompod", "unread"} {
		h.WriteFile("/etc/"+name+"/settings", "one\n", 0o644)
		files["/etc/"+name+"/settings"] = "one\n"
		h.addService(name, "ExecStart=reader "+name+"\nPrivateTmp="+fmt.Sprint(name == "sandboxed"))
	}
	h.addService("backup", "Type=oneshot\nExecStart=tar -cf /run/backup.tar -C / etc/unread")
	h.addService("scan", "ExecStart=sh -c 'grep -r word /etc; touch /run/scanned; exec sleep 100000'")
	h.putConfig(files)
	h.Reaches("Done", 2)

	// Each of these opens every file, or the one that has no reader.
	h.Sh("systemctl start backup scan; cat /etc/unread/settings; systemd-run --scope cat /etc/unread/settings")
	h.Await("the scan", "test -e /run/scanned")
	h.addService("check", "Type=oneshot\nExecStart=mcagent verify")
	h.Run("systemctl", "start", "check", "plain", "sandboxed")
	h.explains("/etc/plain/settings", "plain.service")
	h.explains("/etc/sandboxed/settings", "sandboxed.service")
	if text := h.Mcagent(0, "explain", "/etc/unread/settings"); strings.Contains(text, "daemon saw") {
		t.Errorf("a file that nothing uses has a reader:\n%s", text)
	}

	// A new directory needs a new mark, which the service cannot wait for.
	h.Sh("cp -a /etc/moved /etc/moved.new; mv /etc/moved /etc/moved.old; mv /etc/moved.new /etc/moved")
	h.Await("an open in the new directory", "systemctl reset-failed; systemctl restart moved; sleep 1; mcagent explain /etc/moved/settings | grep 'saw moved.service open'")

	// This one has read its file by the time that the daemon starts.
	h.WriteFile("/etc/systemd/system/early.service.d/order.conf",
		"[Unit]\nBefore=mcagent.service\n[Service]\nExecStartPost=sh -c 'until [ -s /run/early.seen ]; do sleep 0.05; done'\n", 0o644)
	h.Run("systemctl", "enable", "early", "plain")
	h.Reboot()
	h.explains("/etc/early/settings", "early.service")
	h.explains("/etc/sandboxed/settings", "sandboxed.service")
	rig.Equal(t, "the boot's watcher", h.Property("mcagent-watch.service", "ActiveState"), "inactive")

	h.putConfig(files.With("/etc/plain/settings", "two\n").With("/etc/early/settings", "two\n"))
	h.Reaches("Done", 3)
	rig.Equal(t, "what the services read", h.Sh("echo $(cat /run/plain.seen /run/early.seen)"), "two two")
	rig.Equal(t, "boots", h.Boots(), 2)

	// The DaemonSet's pod has the host's root at another path, and may have its own cgroup namespace.
	const dropin = "/etc/systemd/system/mcagent.service.d/test.conf"
	h.WriteFile(dropin, "[Service]\nExecStart=\n"+
		"ExecStart=unshare --cgroup --mount sh -ec 'mount --rbind / /media; exec mcagent daemon --root-mount /media'\n", 0o644)
	h.Sh("systemctl daemon-reload; systemctl restart mcagent; systemctl start frompod")
	h.explains("/etc/frompod/settings", "frompod.service")

	// With fanotify refused, the daemon does the rest of its job.
	h.WriteFile(dropin, "[Service]\nSystemCallFilter=~fanotify_init:EPERM\n", 0o644)
	h.Sh("systemctl daemon-reload; systemctl restart mcagent")
	h.putConfig(files.With("/etc/web.conf", "two"))
	h.Reaches("Done", 4)
	h.serves("two")
	rig.Contains(t, h.Sh("journalctl --sync; journalctl -u mcagent"), "Not watching which services open managed files")
}
