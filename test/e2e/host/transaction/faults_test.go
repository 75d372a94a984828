//go:build e2e

package transaction

import (
	"strings"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

func TestADiskThatWillNotTakeTheFilesIsFoundBeforeAnyWrite(t *testing.T) {
	h := start(t, rig.Options{Volumes: []string{"/srv"}})
	for _, c := range []struct{ setup, undo, path, cause string }{
		{"mount -t tmpfs -o size=8k tmpfs /srv", "umount /srv", "/srv/big", "no space left"},
		{"mount -t tmpfs -o ro tmpfs /srv", "umount /srv", "/srv/file", "read-only"},
		{"touch /srv/file; mount --bind /etc/hostname /srv/file", "umount /srv/file", "/srv/file", "mount point"},
		{"true", "true", "/srv/file/below", "/srv/file"},
	} {
		h.Sh(c.setup)
		pid := h.Property("web.service", "MainPID")
		rig.Contains(t, h.apply(1, conf("new").With(c.path, strings.Repeat("x", 20000))), c.path, c.cause)
		if h.want("Degraded", "old"); h.Property("web.service", "MainPID") != pid {
			t.Errorf("%s: the service was restarted", c.cause)
		}
		h.apply(0, conf("old"))
		h.want("Done", "old")
		h.Sh(c.undo)
	}
}

func TestTroubleWithTheStateLosesNothing(t *testing.T) {
	h := start(t, rig.Options{})

	// The state's own disk is full.
	h.Sh(`cp -a /var/lib/mcagent /root/state; mount -t tmpfs -o size=200m,mode=700 tmpfs /var/lib/mcagent
		cp -a /root/state/. /var/lib/mcagent; cat /dev/zero >/var/lib/mcagent/filler || true`)
	rig.Contains(t, h.apply(1, conf("new")), "no space left")
	h.Sh("rm /var/lib/mcagent/filler")
	h.apply(0, conf("old"))
	h.want("Done", "old")

	// One damaged copy of the state does no harm, and two are never taken for a first run.
	h.Sh("truncate -s 100 /var/lib/mcagent/state.json")
	h.apply(0, conf("new"))
	h.Sh("cd /var/lib/mcagent; cp state.json /root/good; truncate -s 100 state.json state.spare.json")
	rig.Contains(t, h.apply(1, conf("newer")), "damaged", "restore /var/lib/mcagent")
	h.Sh("cp /root/good /var/lib/mcagent/state.json")
	h.want("Done", "new")

	// Of two applies at once, each ends well or says why not.
	out := h.Sh(`mcagent apply --yes ` + h.stage("a", conf("a").With("/etc/data/a", "")) + ` >/run/a 2>&1 &
		mcagent apply --yes ` + h.stage("b", conf("b").With("/etc/data/b", "")) + ` >/run/b 2>&1 || grep -E 'another mcagent|has changed' /run/b
		wait $! || grep -E 'another mcagent|has changed' /run/a`)
	t.Log(out)
	h.want("Done", h.Sh("ls /etc/data"))
	h.Mcagent(0, "verify")
}
