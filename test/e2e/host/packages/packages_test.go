//go:build e2e

package packages

import (
	"strings"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

var (
	library = pkg{name: "libdemo", version: "1"}
	demo1   = pkg{"demo", "1", "libdemo", works}
	demo2   = pkg{"demo", "2", "libdemo", works}
	broken3 = pkg{"demo", "3", "libdemo", fails}
)

const (
	ourConf = `{path: /etc/demo/conf, mode: 0640, user: {name: demo}, contents: {inline: "ours"}}`
	v1      = `{name: demo, version: "1"}`
	v2      = `{name: demo, version: "2"}`
	v3      = `{name: demo, version: "3"}`
)

func TestAPackageIsInstalledUpgradedRolledBackAndRemoved(t *testing.T) {
	each(t, func(t *testing.T, m manager) {
		h := start(t, m, library, demo1, demo2, broken3)

		t.Log("a plan shows the dependency and the service, and changes nothing")
		before := h.fingerprint()
		rig.Contains(t, h.Mcagent(0, "plan", h.declare(v1, ourConf)),
			"+ package demo (install: 1", "+ package libdemo (install: 1", "a dependency", "start demo.service", "validate demo-check", "Disruption: restart")
		same(t, "the files after a plan", h.fingerprint(), before)

		t.Log("the service starts once, on a file that an account of the package owns")
		h.apply(0, v1, ourConf)
		h.has("libdemo", "1")
		h.started(true, "1 ours default")
		rig.Equal(t, "the file's owner", h.Sh("stat -c '%U %a' /etc/demo/conf"), "demo 640")
		h.withoutRepository(func() { rig.Contains(t, h.apply(0, v1, ourConf), "No changes") })

		t.Log("an upgrade keeps the declared file")
		rig.Contains(t, h.apply(0, v2, ourConf), "~ package demo (update: 1", "restart demo.service")
		h.has("demo", "2")
		h.started(true, "2 ours default")

		t.Log("a version whose service fails is rolled back")
		rig.Contains(t, h.apply(1, v3, ourConf), "rolled back")
		h.has("demo", "2")
		h.started(true, "3 ours default", "2 ours default")
		h.Mcagent(0, "verify")

		t.Log("a rollback needs no repository")
		h.withoutRepository(func() { h.Mcagent(0, "rollback", "--yes") })
		h.has("demo", "1")
		h.started(true, "1 ours default")

		t.Log("a dropped file becomes the package's")
		h.apply(0, v1)
		h.started(true, "1 packaged 1 default")

		t.Log("a package that is removed by hand is drift")
		h.Sh("systemctl stop demo.service")
		h.byHand(h.remove, "demo")
		rig.Contains(t, h.Mcagent(2, "verify"), "package demo")
		h.apply(0, v1)
		h.started(true, "1 packaged 1 default")

		t.Log("a dropped package goes with its dependency, and leaves its data")
		h.withoutRepository(func() { rig.Contains(t, h.apply(0, ""), "- package demo", "- package libdemo", "stop demo.service") })
		h.has("demo", "")
		h.has("libdemo", "")
		h.started(false)
		h.Sh("test -d /var/lib/demo; test ! -e /usr/sbin/policy-rc.d; ! ls -d /var/tmp/mcagent*")
	})
}

func TestWhatTheHostHadOrNeedsStays(t *testing.T) {
	each(t, func(t *testing.T, m manager) {
		h := start(t, m, library, demo1, pkg{name: "own", version: "1"}, pkg{name: "user", version: "1", needs: "libdemo"})
		h.byHand(h.install, "own")

		t.Log("a validator that the package brings fails the update, and the package goes again")
		rig.Contains(t, h.apply(1, "demo", strings.Replace(ourConf, "ours", "invalid", 1)), "validator failed")
		h.has("demo", "")
		h.has("libdemo", "")
		h.started(false)

		t.Log("an update waits for the lock")
		h.Sh(`systemd-run -q -u holder python3 -c "import fcntl, time; f = open('` + h.lock + `', 'w'); fcntl.lockf(f, fcntl.LOCK_EX); open('/run/locked', 'w'); time.sleep(999)"`)
		h.Await("the lock", "test -e /run/locked")
		h.Sh("systemd-run -q -u apply -p StandardOutput=file:/run/apply.log mcagent apply --yes " + h.declare("demo, own", ourConf))
		h.Await("the wait", "grep -q \"let go of\" /run/apply.log")
		h.has("demo", "")
		h.Sh("systemctl stop holder")
		h.Reaches("Done", 1)
		h.started(true, "1 ours default")

		h.byHand(h.install, "user")
		rig.Contains(t, h.apply(1, "{name: libdemo, state: absent}"), "user", "absent too")
		rig.Contains(t, h.apply(1, "missing"), "missing")
		h.apply(0, "")
		h.has("demo", "")
		h.has("libdemo", "1")
		h.has("own", "1")

		t.Log("an absent package stays removed, and only a rollback brings it back")
		h.apply(0, "{name: own, state: absent}")
		h.apply(0, "")
		h.has("own", "")
		h.withoutRepository(func() { h.Mcagent(0, "rollback", "--yes", "2") })
		h.has("own", "1")
		h.apply(0, "demo")
		h.Mcagent(0, "release", "--restore", "--yes")
		h.has("demo", "")
		h.has("own", "1")
	})
}

func TestAVersionThatNoRepositoryHasIsRebuiltOrRefused(t *testing.T) {
	each(t, func(t *testing.T, m manager) {
		h := start(t, m, library, demo1, broken3)
		h.Sh("mv $(find /srv/repo -name 'demo?3*') /root")
		h.byHand(h.install, "libdemo")
		h.byHand(h.install, "demo")
		h.Await("the first start", "test -s /run/demo.starts")
		h.Sh("echo edited > /etc/demo/conf; rm /run/demo.starts $(find /srv/repo -name 'demo?1*'); mv /root/demo?3* /srv/repo; " + h.index)

		if out := h.apply(1, v3); m.name == "apt" {
			rig.Contains(t, out, "rolled back")
			h.started(true, "3 edited default", "1 edited default")
		} else {
			rig.Contains(t, out, "a rollback could not bring version 1-1 back")
			h.started(true)
		}
		h.has("demo", "1")
	})
}

func TestADeclaredKeyIsTrustedByTheSameUpdate(t *testing.T) {
	each(t, func(t *testing.T, m manager) {
		h := start(t, m, library)
		h.Sh("for name in test other; do gpg --batch --passphrase '' --quick-generate-key $name rsa2048 sign; done; " + h.sign)
		trust := func(name string) {
			h.repository = rig.Files{"/etc/keys/test.asc": h.Sh("gpg --armor --export "+name) + "\n"}
			for file := range m.repository {
				h.repository[file] = h.signed
			}
		}
		h.WriteFile("/etc/mcagent/policy.d/keys.yaml", rig.Policy("rules: [{paths: [/etc/keys], actions: [none]}]"), 0o644)
		before := h.fingerprint()
		trust("other")
		rig.Contains(t, h.Mcagent(1, "plan", h.declare("libdemo")), "cannot resolve the packages")
		trust("test")
		h.Mcagent(0, "plan", "--out", "/root/saved.plan", h.declare("libdemo"))
		same(t, "the files after a plan", h.fingerprint(), before)
		h.Mcagent(0, "apply", "--yes", "--plan", "/root/saved.plan")
		h.has("libdemo", "1")
	})
}

func TestTheDaemonInstallsAndRepairs(t *testing.T) {
	h := start(t, apt, library, demo1)
	h.WriteFile("/etc/mcagent/settings.yaml", "drift: {default: repair, interval: 2s}\n", 0o644)
	h.WriteFile("/etc/mcagent/config.d/host.bu", h.ReadFile(h.declare("demo", ourConf)), 0o644)
	h.Sh("systemd-run -q -u mcagent mcagent daemon")
	h.Reaches("Done", 1)
	h.started(true, "1 ours default")

	h.Sh("systemctl stop demo.service")
	h.byHand(h.remove, "demo")
	h.Await("the repair", "test -s /run/demo.starts")
	h.Reaches("Done", 1)
	h.started(true, "1 ours default")
	h.Await("the downloads to go", "! ls -d /var/tmp/mcagent*")
}

func TestAKillInTheMiddleEndsWhollyNewOrWhollyOld(t *testing.T) {
	each(t, func(t *testing.T, m manager) {
		h := start(t, m, library, demo1, demo2)
		// hold starts an update, and returns while the package's script runs.
		hold := func(stage, packages string) {
			h.Await("the end of the last apply", "! systemctl is-active apply")
			h.Sh("rm -rf /run/held /run/hold-*; touch /run/hold-" + stage + "; systemctl reset-failed; systemd-run -q -u apply mcagent apply --yes " + h.declare(packages, ourConf))
			h.Await("the script", "test -e /run/held")
		}

		killManager := func() {
			h.Sh(`for pid in $(cat /sys/fs/cgroup/system.slice/apply.service/cgroup.procs); do
				[ "$(cat /proc/$pid/comm)" != ` + h.program + ` ] || kill -KILL $pid; done; rm /run/hold-*`)
		}

		t.Log("a first installation that is killed before it is unpacked is taken back")
		hold("before", v1)
		killManager()
		h.Until("the rollback", func(s rig.Status) bool { return s.Update == nil && s.Failure.Error != "" })
		h.has("demo", "")
		h.has("libdemo", "")

		t.Log("the guard finishes an update that was killed with its package manager")
		hold("before", v1)
		h.Sh("systemctl kill --signal=KILL apply")
		h.Reaches("Done", 1)
		h.has("demo", "1")
		h.started(true, "1 ours default")

		t.Log("an update whose package manager alone is killed rolls back")
		hold("after", v2)
		killManager()
		h.Until("the rollback", func(s rig.Status) bool { return s.Update == nil && s.Failure.Error != "" })
		h.has("demo", "1")
		rig.Equal(t, "the files", h.Sh("cat /usr/share/demo/version /etc/demo/conf"), "1ours")
		h.started(true)

		t.Log("after a power cut, the guard finishes it")
		hold("after", v2)
		h.PowerCut()
		h.Boot()
		h.Reaches("Done", 2)
		h.has("demo", "2")
		rig.Equal(t, "the last start", h.Sh("tail -1 /run/demo.starts"), "2 ours default")
		h.Mcagent(0, "verify")
	})
}
