//go:build e2e

package transaction

import (
	"strings"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

// whileBroken has a script run each time that the service starts on a broken file.
func (h *host) whileBroken(script string) {
	h.t.Helper()
	h.WriteFile("/run/while-broken", "! grep -q broken /etc/web.conf || { "+script+"; }", 0o600)
	h.WriteFile("/run/systemd/system/web.service.d/hook.conf", "[Service]\nExecStartPre=/bin/sh /run/while-broken\n", 0o644)
	h.Run("systemctl", "daemon-reload")
}

func TestARollbackGetsPastItsObstacles(t *testing.T) {
	h := start(t, rig.Options{})
	h.Sh("mount -t tmpfs tmpfs /srv")
	h.apply(0, conf("old").With("/srv/conf", "1"))

	// The IDs of a removed user are not free while a rollback may need them.
	const ann = "passwd: {users: [{name: ann}]}"
	h.Mcagent(0, "apply", "--yes", h.stage("ann", conf("old").With("/srv/conf", "1"), ann))
	const accounts = "grep ^ann: /etc/passwd /etc/group /etc/subuid; ! grep mcagent /etc/passwd /etc/group /etc/subuid"
	before := h.Sh(accounts)
	h.whileBroken("useradd bob")
	rig.Contains(t, h.apply(1, conf("broken").With("/srv/conf", "1")), "was rolled back")
	rig.Equal(t, "the account", h.Sh(accounts), before)
	h.apply(0, conf("old").With("/srv/conf", "1"))
	h.Sh("id bob; ! grep 'mcagent\\|^ann:' /etc/passwd /etc/group /etc/subuid")

	// All else is restored at once, and the guard does the rest when it can.
	h.whileBroken("mount -o remount,ro /srv")
	rig.Contains(t, h.apply(1, conf("broken").With("/srv/conf", "2")), "Rolled back in part", "/srv/conf: read-only")
	rig.Equal(t, "the service", h.Sh("echo $(cat /run/serving) $(systemctl is-active web)"), "old active")
	rig.Contains(t, h.Mcagent(0, "status"), "Degraded", "Not restored: /srv/conf", "rolled back in part")
	h.Sh("mount -o remount,rw /srv")
	h.want("Degraded", "old")
	rig.Equal(t, "the file", h.ReadFile("/srv/conf"), "1")

	// A good config gets through while the obstacle stays, and a later one removes what was left.
	h.apply(1, conf("broken").With("/srv/conf", "1").With("/srv/added", "x"))
	rig.Contains(t, h.apply(0, conf("new").With("/srv/conf", "1")), "/srv/added is still as a failed update left it")
	h.apply(0, conf("newer").With("/srv/conf", "1"))
	rig.Contains(t, h.Mcagent(0, "status"), "the rollback of /srv/added")
	h.Sh("mount -o remount,rw /srv")
	h.apply(0, conf("newer").With("/srv/conf", "1"))
	h.want("Done", "newer")
	rig.Equal(t, "the files", h.Sh("ls -A /srv"), "conf")
}

func TestARollbackNeedsNoFreeSpace(t *testing.T) {
	h := start(t, rig.Options{})
	h.Sh(`cp -a /var/lib/mcagent /root/state; mount -t tmpfs -o size=200m,mode=700 tmpfs /var/lib/mcagent
		cp -a /root/state/. /var/lib/mcagent; mount -t tmpfs -o size=1m tmpfs /srv; echo theirs >/srv/shared`)
	big := strings.Repeat("old\n", 20000)
	h.Mcagent(0, "apply", "--yes", h.stage("old", conf("old").With("/srv/changed", big).With("/srv/dir/dropped", big),
		`    - {path: /srv/shared, append: [{inline: "ours\n"}]}`))
	const list = "find /srv -type f ! -name filler -exec md5sum {} + | sort"
	before := h.Sh(list)

	// Both disks are full, and whatever is freed on the state's is taken again.
	h.whileBroken(`cat /dev/zero >/srv/filler; cat /dev/zero >/var/lib/mcagent/filler
		systemd-run --unit filler sh -c 'while :; do cat /dev/zero >>/var/lib/mcagent/filler 2>/dev/null; done'`)
	rig.Contains(t, h.apply(1, conf("broken").With("/srv/changed", "new")), "was rolled back")
	h.want("Degraded", "old")
	h.Sh("systemctl stop filler")
	rig.Equal(t, "the files", h.Sh(list), before)
}

func TestNoWriteBeginsWithoutAGuard(t *testing.T) {
	h := start(t, rig.Options{})
	h.whileBroken("systemctl is-active mcagent-guard >/run/guard-state")
	for _, damage := range []string{"chmod 600 guard", "dd if=/dev/zero of=guard count=1 conv=notrunc"} {
		h.awaitIdle()
		h.Sh("rm -f /run/guard-state; cd /var/lib/mcagent; " + damage)
		h.apply(1, conf("broken"))
		rig.Equal(t, "the guard after "+damage, h.ReadFile("/run/guard-state"), "active\n")
	}

	h.WriteFile("/run/systemd/system/mcagent-guard.service.d/broken.conf", "[Service]\nExecStart=\nExecStart=/bin/false\n", 0o644)
	h.Run("systemctl", "daemon-reload")
	pid := h.Property("web.service", "MainPID")
	rig.Contains(t, h.apply(1, conf("new")), "cannot start the guard")
	h.want("Degraded", "old")
	rig.Equal(t, "the service's process", h.Property("web.service", "MainPID"), pid)
}
