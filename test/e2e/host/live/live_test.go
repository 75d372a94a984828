//go:build e2e

// Package live shows mounts, user units, sysusers and Podman's objects changing on a running host.
package live

import (
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

// failing is a service that makes any update roll back.
const failing = `{name: bad.service, enabled: true, contents: "[Service]\nExecStart=/bin/false\n[Install]\nWantedBy=multi-user.target"}`

type host struct{ *rig.Machine }

func start(t *testing.T, opts rig.Options) host {
	t.Helper()
	t.Parallel()
	h := host{rig.New(t, opts)}
	h.WriteFile("/etc/mcagent/policy.d/quick.yaml", rig.Policy(), 0o644)
	h.Boot()
	return h
}

// apply gives the exit status 3 for a plan that reboots.
func (h host) apply(status int, files rig.Files, more ...string) string {
	h.T.Helper()
	h.WriteFile("/root/config.bu", files.Butane(more...), 0o600)
	return h.Mcagent(status, "apply", "/root/config.bu")
}

func (h host) shows(script, want string) {
	h.T.Helper()
	rig.Equal(h.T, script, h.Sh(script), want)
}

func TestMounts(t *testing.T) {
	h := start(t, rig.Options{})
	const conf, seen = "/srv/data/app.conf", "echo $(mountpoint -q /srv/data && echo mounted) $(cat /srv/data/app.conf /var/disk/app.conf)"
	h.Sh("mkdir /var/disk; echo theirs >/var/disk/app.conf")
	table := func(options string) string { return "/var/disk /srv/data none " + options + " 0 0\n" }
	h.WriteFile("/etc/mcagent/policy.d/data.yaml", rig.Policy("rules: [{paths: [/srv/data], actions: [none]}]"), 0o644)
	h.apply(0, rig.Files{conf: "one\n"})

	h.apply(1, rig.Files{conf: "two\n", "/etc/fstab": table("bind")}, "systemd: {units: ["+failing+"]}")
	h.shows(seen, "one theirs")
	h.apply(0, rig.Files{conf: "two\n", "/etc/fstab": table("bind")})
	h.shows(seen, "mounted two two")
	h.shows("unshare -m sh -c 'umount /srv/data; ls -A /srv/data'", "")
	h.Mcagent(0, "verify")

	h.apply(0, rig.Files{conf: "two\n", "/etc/fstab": table("bind,noexec")})
	h.shows("findmnt -no OPTIONS /srv/data | grep -o noexec", "noexec")

	h.apply(1, rig.Files{conf: "three\n"}, "systemd: {units: ["+failing+"]}")
	h.shows(seen, "mounted two two")
	h.apply(0, rig.Files{conf: "three\n"})
	h.shows(seen, "three theirs")

	// A directory that a service works in gets its mount from a boot, and the file then.
	h.Run("systemd-run", "--unit=worker", "sh", "-c", "cd /srv/data; exec sleep 1000")
	h.Await("the worker", "test $(readlink /proc/$(systemctl show --value -p MainPID worker)/cwd) = /srv/data")
	rig.Contains(t, h.apply(3, rig.Files{conf: "four\n", "/etc/fstab": table("bind")}), "worker.service uses /srv/data")
	h.shows(seen, "three theirs")
	h.Reboot()
	h.Until("the commit", func(s rig.Status) bool { return s.State == "Done" && s.Update == nil })
	h.shows(seen, "mounted four four")
	h.Mcagent(0, "verify")
}

func TestUserUnitsAndSysusers(t *testing.T) {
	h := start(t, rig.Options{Debian13: true})
	h.Run("useradd", "-m", "ann")
	const dir, running = "/home/ann/.config/systemd/user", "ps -u ann -o args= | grep ^sleep || true"
	const link = "  links: [{path: " + dir + "/default.target.wants/a.service, target: ../a.service}]"
	files := func(command string) rig.Files {
		return rig.Files{"/var/lib/systemd/linger/ann": "", dir + "/a.service": "[Service]\nExecStart=" + command + "\n"}
	}
	h.apply(0, files("sleep 1001"), link)
	h.shows(running, "sleep 1001")
	h.apply(0, files("sleep 1002"), link)
	h.shows(running, "sleep 1002")
	rig.Contains(t, h.apply(1, files("false"), link), "ann/a.service")
	h.shows(running, "sleep 1002")
	h.apply(0, files("sleep 1002").With("/etc/systemd/user/a.service.d/all.conf", "[Service]\nExecStart=\nExecStart=sleep 1003\n"), link)
	h.shows(running, "sleep 1003")
	h.apply(0, rig.Files{"/var/lib/systemd/linger/ann": ""})
	h.shows(running, "")

	accounts := rig.Files{"/etc/sysusers.d/app.conf": "u gauge - \"The gauge\" /var/lib/gauge\nu meter -\nm meter gauge\n"}
	const owned = "  directories: [{path: /var/lib/gauge, user: {name: gauge}, group: {name: gauge}}]"
	h.apply(1, accounts, owned, "systemd: {units: ["+failing+"]}")
	h.shows("! getent passwd gauge && ! getent group gauge && ls /var/lib/systemd/linger", "ann")
	h.apply(0, accounts, owned)
	h.shows("stat -c %U:%G /var/lib/gauge; id -Gn meter; pwck -qr && grpck -r", "gauge:gauge\nmeter gauge")
	h.Mcagent(0, "verify")
	h.Await("the end of the lingering manager", "! pgrep -u ann systemd")
}

func TestPodmanNetworksAndVolumes(t *testing.T) {
	h := start(t, rig.Options{Debian13: true})
	h.ImportBusybox()
	const dir, install = "/etc/containers/systemd/", "\n[Install]\nWantedBy=multi-user.target\n"
	const container = "[Container]\nImage=" + rig.BusyboxImage + "\nRunInit=true\nExec=sleep 10000\n"
	files := func(subnet, label string) rig.Files {
		return rig.Files{
			dir + "n.network":     "[Network]\nSubnet=10.77." + subnet + ".0/24\n",
			dir + "v.volume":      "[Volume]\nLabel=edition=" + label + "\n",
			dir + "app.container": container + "ContainerName=app\nNetwork=n.network\nVolume=v.volume:/data" + install,
			dir + "p.pod":         "[Pod]\nNetwork=n.network" + install,
			dir + "in.container":  container + "ContainerName=in\nPod=p.pod" + install,
		}
	}
	const seen = `echo $(for c in app in; do podman exec $c ip addr show eth0 | grep -o 'inet 10.77.[0-9]*'; done; podman volume inspect systemd-v --format '{{.Labels.edition}}')`
	h.apply(0, files("1", "a"))
	h.apply(0, files("2", "b"))
	h.shows(seen, "inet 10.77.2 inet 10.77.2 b")
	h.apply(1, files("3", "c"), "systemd: {units: ["+failing+"]}")
	h.shows(seen, "inet 10.77.2 inet 10.77.2 b")

	// No boot would recreate them, so an update that reboots does that first.
	h.apply(3, files("4", "d").With("/etc/crypttab", "\n"))
	h.Reboot()
	h.Until("the commit", func(s rig.Status) bool { return s.State == "Done" && s.Update == nil })
	h.shows(seen, "inet 10.77.4 inet 10.77.4 d")

	h.Sh("podman exec app sh -c 'echo kept >/data/file'; podman create --name mine --network systemd-n " + rig.BusyboxImage + " sleep 1")
	id := h.Run("podman", "inspect", "--format={{.Id}}", "app")
	rig.Contains(t, h.apply(1, files("4", "c")), "would lose its data", "VolumeName=")
	rig.Contains(t, h.apply(1, files("3", "d")), "the container mine")
	h.shows("podman exec "+id+" cat /data/file", "kept")
}

func TestRootlessQuadlets(t *testing.T) {
	h := start(t, rig.Options{Debian13: true})
	// The rig has no newuidmap, and its root is an overlay already.
	h.Sh("useradd -m ann; truncate -s 0 /etc/subuid /etc/subgid")
	const dir, rest = "/home/ann/.config/containers/", "\n[Quadlet]\nDefaultDependencies=false\n[Install]\nWantedBy=default.target\n"
	files := func(edition string) rig.Files {
		return rig.Files{
			"/var/lib/systemd/linger/ann": "",
			dir + "storage.conf":          "[storage]\ndriver = \"vfs\"\n",
			dir + "systemd/n.network":     "[Network]\nLabel=edition=" + edition + rest,
			dir + "systemd/v.volume":      "[Volume]\nLabel=edition=" + edition + rest,
		}
	}
	const podman = "cd /; runuser -u ann -- env XDG_RUNTIME_DIR=/run/user/1000 podman "
	const seen = podman + "network inspect systemd-n -f '{{.Labels.edition}}'; " + podman + "volume inspect systemd-v -f '{{.Labels.edition}}'"
	h.apply(0, files("a"))
	h.apply(0, files("b"))
	h.shows(seen, "b\nb")

	// What a failed update writes to the new volume is kept beside it.
	const volumes = "/home/ann/.local/share/containers/storage/volumes"
	const writer = "[Unit]\nAfter=v-volume.service\n[Service]\nExecStart=sh -c 'echo new >" + volumes + "/systemd-v/_data/file; false'\n"
	const link = "  links: [{path: /home/ann/.config/systemd/user/default.target.wants/w.service, target: ../w.service}]"
	rig.Contains(t, h.apply(1, files("c").With("/home/ann/.config/systemd/user/w.service", writer), link), "systemd-v.saved-")
	h.shows(seen+"; cat "+volumes+"/systemd-v.saved-*/file", "b\nb\nnew")
}
