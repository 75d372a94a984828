//go:build e2e

package transaction

import (
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

func TestANewConfigTakesOverWhatIsShared(t *testing.T) {
	h := start(t, rig.Options{})
	h.Sh("mount -t tmpfs tmpfs /srv; echo theirs >/srv/shared; mkdir -m 755 /srv/dir; useradd -u 1500 ann")
	apply := func(status int, declared rig.Files, more ...string) string {
		t.Helper()
		return h.Mcagent(status, "apply", "--yes", h.stage("config", declared, more...))
	}

	// A mended config needs no write for a line that the failed one has left on a read-only disk.
	const line = `    - {path: /srv/shared, append: [{inline: "ours\n"}]}`
	h.whileBroken("mount -o remount,ro /srv")
	rig.Contains(t, apply(1, conf("broken"), line), "Rolled back in part")
	apply(0, conf("new"), line)
	h.want("Done", "new")
	h.Sh("mount -o remount,rw /srv")
	apply(0, conf("new"))
	rig.Equal(t, "the shared file", h.ReadFile("/srv/shared"), "theirs\n")

	// What systemd-tmpfiles did is undone by the guard, or else by a later update.
	tmpfiles := conf("broken").With("/etc/tmpfiles.d/dir.conf", "z /srv/dir 0700\n")
	rig.Contains(t, apply(1, tmpfiles), "cannot restore /srv/dir")
	h.Sh("mount -o remount,rw /srv")
	h.want("Degraded", "new")
	rig.Equal(t, "the mode", h.Sh("stat -c %a /srv/dir"), "755")
	apply(1, tmpfiles)
	apply(0, conf("newer"))
	rig.Contains(t, h.Mcagent(0, "status"), "Done", "the rollback of /srv/dir")
	h.Sh("mount -o remount,rw /srv")
	apply(0, conf("newer"))
	rig.Equal(t, "the mode", h.Sh("stat -c %a /srv/dir"), "755")

	// A user waits for its UID, which an administrator has forced on another.
	const account = "grep ^ann: /etc/passwd /etc/shadow /etc/group /etc/subuid"
	before := h.Sh(account)
	h.whileBroken("useradd -o -u 1500 zed")
	rig.Contains(t, apply(1, conf("broken"), "passwd: {users: [{name: ann, should_exist: false}]}"), "cannot give ann the ID 1500")
	h.Sh("usermod -u 1600 zed")
	h.want("Degraded", "newer")
	rig.Equal(t, "the account", h.Sh(account), before)

	// A user that a failed update has left is still mcagent's to remove.
	const bob = "passwd: {users: [{name: bob}]}"
	h.whileBroken("mount --bind /etc/passwd /etc/passwd")
	rig.Contains(t, apply(1, conf("broken"), bob), "Rolled back in part")
	apply(0, conf("new"))
	rig.Contains(t, h.Mcagent(0, "status"), "Done", "the rollback of /etc/passwd")
	h.Sh("umount /etc/passwd")
	apply(0, conf("new"), bob)
	apply(0, conf("new"))
	h.Sh("! grep bob /etc/passwd /etc/shadow /etc/group")
}
