//go:build e2e

// Package variant tries the keys of the mcagent variant, import and the release of a path on real systemd.
package variant

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

const (
	header      = "variant: mcagent\nversion: 1.0.0\n"
	defaultSite = "/etc/nginx/sites-enabled/default"
	// service counts its reloads.
	service = "[Service]\nExecStart=/bin/sleep infinity\nExecReload=/bin/sh -c 'echo reload >>/run/%n.log'\n[Install]\nWantedBy=multi-user.target\n"
)

type host struct{ *rig.Machine }

func (h host) apply(status int, config string, flags ...string) string {
	h.T.Helper()
	h.WriteFile("/root/host.bu", header+config, 0o600)
	return h.Mcagent(status, append([]string{"apply", "/root/host.bu"}, flags...)...)
}

func (h host) hasState(unit, want string) {
	h.T.Helper()
	rig.Equal(h.T, "the state of "+unit, h.Property(unit, "ActiveState"), want)
}

func TestKeysOnARealHost(t *testing.T) {
	h := host{rig.New(t, rig.Options{Debian13: true, Enable: []string{"nginx.service"}})}
	daemon, err := os.ReadFile(filepath.Join(rig.Repo(t), "systemd", "mcagent.service"))
	rig.Must(t, err)
	for name, text := range map[string]string{"mcagent": string(daemon), "a": service, "b": service, "broken": "[Service]\nExecStart=/bin/false\n"} {
		h.WriteFile("/usr/lib/systemd/system/"+name+".service", text, 0o644)
	}
	h.WriteFile("/etc/mcagent/policy.d/settle.yaml", rig.Policy(), 0o644)
	h.Boot()
	h.Run("systemctl", "enable", "--now", "b.service")
	for _, step := range []func(){h.imports, h.removesAbsentPaths, h.notifies, h.keepsStates, h.keepsStatesOverAReboot, h.repairsAndReleases} {
		step()
	}
}

func (h host) imports() {
	h.Sh(`useradd -m -G adm -p '$6$salt$AbCdEfGhIjKlMnOpQrStUvWxYz0123456789' deploy
		mkdir -p /etc/systemd/system/nginx.service.d; printf '[Service]\nNice=1\n' >/etc/systemd/system/nginx.service.d/nice.conf; systemctl daemon-reload
		install -d -m 700 -o deploy /home/deploy/.ssh; ssh-keygen -qN '' -t ed25519 -f /etc/nginx/key; install -m 600 -o deploy /etc/nginx/key.pub /home/deploy/.ssh/authorized_keys`)
	r := h.Exec("mcagent", "import", "/etc/nginx", "/etc/shadow", "/etc/hostname", "/home/deploy", "unit:nginx.service", "unit:a.service", "user:deploy")
	rig.Contains(h.T, r.Stderr, "/etc/nginx/key are left out", "/etc/shadow are left out", "password hash of user deploy")
	rig.Contains(h.T, r.Stdout, "worker_processes", "Nice=1", "enabled: true", "ssh-ed25519", "groups: [adm]")
	rig.Equal(h.T, "it prints private matter", strings.Contains(r.Stdout, "PRIVATE KEY") || strings.Contains(r.Stdout, "$6$"), false)
	const snapshot = "find /etc/nginx /etc/systemd /etc/passwd /etc/group /etc/shadow /home ! -type d -printf '%p %C@\n' | sort; systemctl show -p MainPID nginx"
	before := h.Sh(snapshot)
	h.apply(0, strings.TrimPrefix(r.Stdout, header), "--max-disruption=none")
	rig.Equal(h.T, "the host", h.Sh(snapshot), before)
	h.apply(0, "", "--max-disruption=none")
}

func (h host) removesAbsentPaths() {
	h.Sh("mkdir -p /var/www/old/disk; echo page >/var/www/old/page; chown deploy /var/www/old/page; ln -s /etc /var/www/old/out; mount --bind /etc/nginx /var/www/old/disk")
	const config = "storage: {absent: [" + defaultSite + ", /var/www/old]}"
	rig.Contains(h.T, h.apply(1, config), "/var/www/old/disk is a mount point")
	h.Run("umount", "/var/www/old/disk")
	process := h.Property("nginx.service", "MainPID")
	rig.Contains(h.T, h.apply(0, config), "reload nginx.service", "/var/www/old is declared absent; its files are saved in")
	h.Await("nginx to drop its default site", "! curl -s 127.0.0.1")
	rig.Equal(h.T, "nginx's process", h.Property("nginx.service", "MainPID"), process)
	h.Sh("test ! -e /var/www/old; test -f /etc/nginx/sites-available/default; grep -q page /var/lib/mcagent/overwritten/*/var/www/old/page")

	h.Sh("mkdir /var/www/old")
	rig.Contains(h.T, h.Mcagent(2, "verify"), "/var/www/old")
	h.apply(0, config)
	h.apply(0, "")
	rig.Equal(h.T, "it is back after the drop", h.Exists("/var/www/old"), false)
	h.Mcagent(0, "rollback", "2")
	rig.Equal(h.T, "the page", h.Sh("stat -c %U /var/www/old/page; cat /var/www/old/page; readlink /var/www/old/out"), "deploy\npage\n/etc")
	h.Await("nginx to serve its default site", "curl -s 127.0.0.1")
}

func (h host) notifies() {
	file := func(path, text, notify string) string {
		return "storage: {files: [{path: " + path + ", contents: {inline: " + text + "}, notify: [" + notify + "]}]}"
	}
	rig.Contains(h.T, h.apply(1, file("/etc/nginx/conf.d/a.conf", "nonsense", "none")), "nginx -t")
	h.apply(0, file("/etc/b.conf", "one", "restart: b.service"))
	rig.Contains(h.T, h.Mcagent(0, "explain", "/etc/b.conf"), "restart b.service (rule notify of the config)")
	h.apply(0, file("/etc/b.conf", "one", "reload: b.service"), "--max-disruption=none")
	h.apply(0, file("/etc/b.conf", "two", "reload: b.service"))
	h.apply(0, "")
	rig.Equal(h.T, "the reloads", h.ReadFile("/run/b.service.log"), "reload\nreload\n")
}

// switched declares the state that no boot gives, for a unit that is disabled and one that is enabled.
const switched = "systemd:\n  units:\n  - {name: a.service, state: running}\n  - {name: b.service, state: stopped}\n"

func (h host) keepsStates() {
	rig.Contains(h.T, h.apply(1, switched+"  - {name: broken.service, state: running}\n"), "broken.service")
	h.hasState("a.service", "inactive")
	h.hasState("b.service", "active")

	h.apply(0, switched)
	h.hasState("a.service", "active")
	h.hasState("b.service", "inactive")
	h.Run("systemctl", "start", "b.service")
	rig.Contains(h.T, h.Mcagent(2, "verify"), "b.service")
	h.apply(0, switched)
	h.Mcagent(0, "verify")

	h.Mcagent(0, "rollback")
	h.hasState("a.service", "inactive")
	h.hasState("b.service", "active")
}

func (h host) keepsStatesOverAReboot() {
	h.apply(3, switched+"storage: {files: [{path: /etc/b.conf, contents: {inline: three}, notify: [reboot]}]}")
	h.Reboot()
	h.Until("the update to commit", func(s rig.Status) bool { return s.State == "Done" && s.Update == nil })
	h.hasState("a.service", "active")
	h.hasState("b.service", "inactive")
	h.Mcagent(0, "release", "--path", "/etc/b.conf")
}

func (h host) repairsAndReleases() {
	declare := func(config string) {
		h.WriteFile("/root/next", header+switched+config, 0o600)
		h.Sh("mkdir -p /etc/mcagent/config.d; mv /root/next /etc/mcagent/config.d/host.bu")
	}
	// With so long an interval, only a notification can tell the daemon of drift.
	h.WriteFile("/etc/mcagent/settings.yaml", "drift: {default: repair, interval: 24h}\n", 0o644)
	declare("storage: {files: [{path: /etc/motd, contents: {inline: ours}}]}")
	h.Run("systemctl", "start", "mcagent.service")
	h.Await("the daemon to apply its config", "grep -q ours /etc/motd")
	first := h.Until("the update to commit", func(s rig.Status) bool { return s.State == "Done" && s.Update == nil })

	rig.Contains(h.T, h.Mcagent(0, "release", "--path", "/etc/motd"), "Released /etc/motd")
	h.WriteFile("/etc/motd", "theirs", 0o644)
	h.Run("systemctl", "stop", "a.service")
	h.Await("the daemon to start a.service", "systemctl is-active a.service")
	h.Reaches("Done", first.Generation)
	h.Run("systemctl", "start", "b.service")
	h.Await("the daemon to stop b.service", "! systemctl is-active b.service")

	declare("")
	h.Reaches("Done", first.Generation+1)
	rig.Equal(h.T, "the released files", h.ReadFile("/etc/motd")+" "+h.ReadFile("/etc/b.conf"), "theirs three")
}
