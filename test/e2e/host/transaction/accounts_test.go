//go:build e2e

package transaction

import (
	"fmt"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

// applyUsers applies the running generation's files with some users, and more of Butane's YAML.
func (h *host) applyUsers(status int, users string, more ...string) string {
	h.t.Helper()
	return h.Mcagent(status, "apply", "--yes", h.stage("users", conf("old"), append(more, "passwd: {users: ["+users+"]}\n")...))
}

func TestARemovedUserLeavesNothingRunningAndNoIDToAnother(t *testing.T) {
	h := start(t, rig.Options{})
	h.applyUsers(0, "{name: first}")
	uid, subUIDs := h.Sh("id -u first"), h.Sh("grep ^first: /etc/subuid | cut -d: -f2")
	// One process ignores SIGTERM. Another has a root of its own, as in a container.
	h.Sh(`loginctl enable-linger first; echo '@daily true' | crontab -u first -
		systemd-run -q --uid first --unit stubborn sh -c 'trap "" TERM; exec sleep 1000'
		mkdir -p /srv/guest/usr; cp -P /bin /lib /lib64 /srv/guest || true
		systemd-run -q --unit guest -p BindReadOnlyPaths=/usr:/srv/guest/usr chroot --userspec=` + uid + `:` + uid + ` /srv/guest sleep 1001`)
	h.Await("both processes", "pgrep -u first -f '^sleep 1000' && pgrep -u first -f '^sleep 1001'")

	// An update that is rolled back ends no process, and keeps the UID that it gave out.
	h.Mcagent(1, "apply", "--yes", h.stage("bad", conf("broken"), "passwd: {users: [{name: undone, no_create_home: true}]}\n"))
	h.Sh("pgrep -u first -f '^sleep 1000' && test -e /var/lib/systemd/linger/first && crontab -l -u first && ! id undone")

	h.applyUsers(0, "")
	h.Sh("rm -r /home/first; test ! -e /var/lib/systemd/linger/first && ! grep ^first: /etc/subuid")
	h.Sh("test ! -e /var/spool/cron/crontabs/first && grep daily /var/lib/mcagent/overwritten/*/var/spool/cron/crontabs/first.original")
	if left := h.Sh("ps -o args= -u " + uid); left != "sleep 1001" {
		t.Errorf("the UID still runs %q; want only the container's process", left)
	}
	h.applyUsers(0, "{name: second}")
	h.Sh("test $(id -u second) = $((" + uid + " + 2)) && test $(grep ^second: /etc/subuid | cut -d: -f2) -gt " + subUIDs)

	// A deleted account comes back only with a rollback to before its deletion.
	h.Sh("useradd -u 3000 -G sudo -p hash former")
	h.applyUsers(0, "{name: former, should_exist: false}")
	h.applyUsers(0, "")
	h.Mcagent(0, "rollback", "--yes")
	h.Sh("! id former")
	h.Mcagent(0, "rollback", "--yes", "1")
	rig.Contains(t, h.Sh("id former; getent shadow former"), "uid=3000", "sudo", "former:hash:")
}

func TestTheAccountFilesAreLockedBeforeAnyChange(t *testing.T) {
	h := start(t, rig.Options{})
	const unit = `systemd: {units: [{name: app.service, enabled: true, contents: "[Service]\nExecStart=/bin/sleep 1000\nExecStop=/usr/sbin/useradd -r stopped\n[Install]\nWantedBy=multi-user.target\n"}]}` + "\n"
	h.applyUsers(0, "", unit)
	pid := h.Property("app.service", "MainPID")
	h.WriteFile("/run/editor", "#!/bin/sh\ntouch /run/editing\nuntil [ -e /run/saved ]; do sleep 0.1; done\n", 0o755)
	h.Sh("systemd-run -q --unit editing -E EDITOR='sh /run/editor' vipw")
	h.Await("vipw to open", "test -e /run/editing")
	rig.Contains(t, h.applyUsers(1, "{name: a}"), "cannot lock the account files")
	if h.Property("app.service", "MainPID") != pid {
		t.Error("the service was stopped")
	}

	// The unit's stop can take the lock itself.
	h.Sh("touch /run/saved")
	h.applyUsers(0, "{name: a}")
	h.Sh("id a && id stopped")

	// The validator takes the planned UID. It runs in a private view, so systemd does it.
	h.WriteFile("/etc/mcagent/policy.d/race.yaml", `{apiVersion: mcagent.io/v1, kind: Policy, spec: {rules: [{paths: [/opt/race], actions: [none],
  validators: [[systemd-run, -q, --wait, sh, -c, "id meanwhile || useradd meanwhile"]]}]}}`, 0o644)
	h.Mcagent(0, "apply", "--yes", h.stage("race", conf("old").With("/opt/race", ""), "passwd: {users: [{name: a}, {name: b}]}\n"))
	if shared := h.Sh("id b >/dev/null && id meanwhile >/dev/null && for f in passwd:3 group:3 subuid:2; do cut -d: -f${f#*:} /etc/${f%:*} | sort | uniq -d; done"); shared != "" {
		t.Errorf("two accounts share %s", shared)
	}
}

func TestDeclaredLoginsWork(t *testing.T) {
	h := start(t, rig.Options{})
	// This getent knows one more user, as the host's own would with a directory.
	h.WriteFile("/usr/local/bin/getent", `#!/bin/sh
case "$*" in
"passwd corp" | "passwd 20001") echo 'corp:*:20001:100::/home/corp:/bin/sh' ;;
*) exec /usr/bin/getent "$@" ;;
esac
`, 0o755)
	h.Sh(`useradd -m -s /bin/sh ops; chage -M 90 -d 1 ops
		ssh-keygen -q -t ed25519 -N '' -f /root/key; echo 'X11Forwarding yes' >/etc/ssh/sshd_config.d/50-theirs.conf; systemctl start ssh`)
	const login = "ssh -i /root/key -o BatchMode=yes -o StrictHostKeyChecking=no "
	keys := "ssh_authorized_keys: ['" + h.Sh("cat /root/key.pub") + "']"
	users := "{name: corp, " + keys + "}, {name: ops, password_hash: $6$a$b, " + keys + "}"
	h.applyUsers(0, users)
	h.Sh("! grep ^corp: /etc/passwd && test $(stat -c %u /home/corp/.ssh/authorized_keys) = 20001")
	h.Sh(login + "ops@127.0.0.1 true")

	rig.Contains(t, h.applyUsers(1, "{name: ops, shell: /bin/missing}"), "/bin/missing")
	rig.Contains(t, h.applyUsers(1, "{name: new, uid: 20001}"), "corp has it")
	h.Sh("runuser -u ops -- touch /home/ops/notes")
	rig.Contains(t, h.applyUsers(1, "{name: ops, home_dir: /srv/ops}"), "would be left behind")
	rig.Contains(t, h.applyUsers(1, users, "  directories: [{path: /home/ops, mode: 0777}]"), "StrictModes")
	rig.Contains(t, h.apply(1, conf("old").With("/etc/ssh/sshd_config.d/99-ours.conf", "X11Forwarding no")), "50-theirs.conf")
	h.Sh(login + "ops@127.0.0.1 true")
}

func TestNoAccountIsMadeWhileTheDirectoryIsDown(t *testing.T) {
	h := start(t, rig.Options{})
	// Hesiod is a directory in DNS, whose module comes with the C library. No server listens yet.
	h.Sh(`echo nameserver 127.0.0.1 >/etc/resolv.conf; sed -i -E 's/^(passwd|group):.*/\1: files sss hesiod/' /etc/nsswitch.conf`)
	h.applyUsers(0, "{name: before}")
	h.WriteFile("/etc/hesiod.conf", "lhs=.ns\nrhs=.test\n", 0o644)
	rig.Contains(t, h.applyUsers(1, "{name: before}, {name: corp}"), "hesiod does not answer")
	h.applyUsers(0, "{name: before, gecos: changed}")

	// This server answers each question with NXDOMAIN.
	h.Run("systemd-run", "-q", "perl", "-MIO::Socket::INET", "-e",
		`my $socket = IO::Socket::INET->new(LocalAddr => "127.0.0.1:53", Proto => "udp");
		while ($socket->recv(my $query, 512)) { substr($query, 2, 2) = pack("n", 0x8583); $socket->send($query) }`)
	h.Await("the server", "ss -lun | grep 127.0.0.1:53")
	h.applyUsers(0, "{name: before}, {name: local}")
	h.Sh("grep ^local: /etc/passwd")
}

func TestADaemonThatDropsPrivilegesFollowsItsUser(t *testing.T) {
	h := start(t, rig.Options{})
	h.applyUsers(0, "{name: worker}")
	// As in nginx, the first process stays root's. The other service is like cron, and its child is a job.
	const service = "[Service]\nExecStart=/bin/sh -c 'setpriv --reuid worker --regid worker --init-groups sleep %d & wait'\n"
	h.WriteFile("/usr/lib/systemd/system/pool.service", fmt.Sprintf(service, 1000), 0o644)
	h.WriteFile("/usr/lib/systemd/system/jobs.service", fmt.Sprintf(service, 1001)+"KillMode=process\n", 0o644)
	h.Run("systemctl", "start", "pool.service", "jobs.service")
	h.Await("both children", "test $(pgrep -c -u worker sleep) = 2")
	jobs := h.Property("jobs.service", "MainPID")

	h.applyUsers(0, "{name: worker, groups: [adm]}")
	h.Await("the new group", "ps -o supgrp= -p $(pgrep -u worker -f '^sleep 1000') | grep -w adm")
	rig.Equal(t, "the process of jobs.service", h.Property("jobs.service", "MainPID"), jobs)
	rig.Contains(t, h.applyUsers(1, ""), "pool.service runs as that user")
}
