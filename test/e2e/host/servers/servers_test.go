//go:build e2e

// Package servers edits the configs of real servers on Debian 13, with the daemon
// and the default policy, and asks each server what it runs on.
package servers

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mcagent/mcagent/test/rig"
)

// server is one file of a server's, in three versions.
type server struct {
	name, path string
	// template is the file, with VALUE in place of first, second or bad.
	template           string
	first, second, bad string
	// ask prints the value that the running server has.
	ask string
	// keepsProcess names a unit whose main process must outlast both edits.
	keepsProcess string
}

func (s server) with(value string) string { return strings.ReplaceAll(s.template, "VALUE", value) }

var servers = []server{{
	name: "nginx", path: "/etc/nginx/conf.d/site.conf",
	template: "server { listen 127.0.0.1:8081; return 200 VALUE; }\n", first: "one", second: "two", bad: "three; no_such_directive on",
	ask: "curl -sS 127.0.0.1:8081", keepsProcess: "nginx.service",
}, {
	name: "a file that nginx includes", path: "/srv/snippets/site.inc",
	template: "return 200 VALUE;\n", first: "one", second: "two", bad: "three; no_such_directive on",
	ask: "curl -sS 127.0.0.1:8083", keepsProcess: "nginx.service",
}, {
	name: "redis", path: "/etc/redis/redis.conf",
	template: "bind 127.0.0.1\ndir /var/lib/redis\nmaxclients VALUE\n", first: "101", second: "102", bad: "many",
	ask: "redis-cli config get maxclients | tail -n 1",
}, {
	name: "chrony", path: "/etc/chrony/conf.d/local.conf",
	template: "local stratum VALUE\n", first: "7", second: "8", bad: "high",
	ask: "chronyc -c tracking | cut -d, -f3",
}, {
	// No rule names this file. The container runs it from a volume.
	name: "a file in a quadlet's volume", path: "/etc/shop/start",
	template: "#!/bin/sh\nset -e\nmkdir -p /www\necho $WORD >/www/word\necho VALUE >/www/file\nexec httpd -f -p 127.0.0.1:8082 -h /www\n",
	first:    "one", second: "two", bad: "three; false",
	ask: "curl -sS 127.0.0.1:8082/file",
}, {
	name: "a quadlet", path: "/etc/containers/systemd/shop.container",
	template: "[Container]\nImage=" + rig.BusyboxImage + "\nExec=/conf/start\nVolume=/etc/shop:/conf:ro\nNetwork=host\nRunInit=true\n" +
		"Environment=WORD=VALUE\n[Install]\nWantedBy=multi-user.target\n",
	first: "one", second: "two", bad: "three\nNoSuchKey=true",
	ask: "curl -sS 127.0.0.1:8082/word",
}}

// host has the daemon follow files.
type host struct {
	*rig.Machine
	files      rig.Files
	generation int
}

func TestAnEditIsServedAndABadOneIsNot(t *testing.T) {
	m := rig.New(t, rig.Options{Debian13: true, Enable: []string{"nginx.service", "redis-server.service", "chrony.service"}})
	for _, name := range []string{"mcagent.service", "mcagent-watch.service"} {
		text, err := os.ReadFile(filepath.Join(rig.Repo(t), "systemd", name))
		rig.Must(t, err)
		m.WriteFile("/usr/lib/systemd/system/"+name, string(text), 0o644)
	}
	m.WriteFile("/etc/mcagent/policy.d/settle.yaml", "apiVersion: mcagent.io/v1\nkind: Policy\nspec: {settle: 2s}\n", 0o644)
	// A plan that reboots then waits, and a failed edit is not tried again during the test.
	m.WriteFile("/etc/mcagent/settings.yaml", "reboot: external\nretry: {initial: 1h, max: 1h}\n", 0o644)
	m.Boot()
	m.ImportBusybox()
	m.Run("systemctl", "start", "mcagent.service")

	h := &host{Machine: m, files: rig.Files{"/etc/nginx/conf.d/other.conf": "server { listen 127.0.0.1:8083; include /srv/snippets/site.inc; }\n"}}
	for _, s := range servers {
		h.files[s.path] = s.with(s.first)
	}
	h.declare(h.files)
	h.commits()
	for _, s := range servers {
		t.Logf("editing %s", s.name)
		h.edit(s)
	}
	rig.Equal(t, "boots", m.Boots(), 1)
}

func (h *host) edit(s server) {
	h.serves(s, s.first)
	process := h.mainProcess(s)

	began := time.Now()
	h.declare(h.files.With(s.path, s.with(s.second)))
	h.serves(s, s.second)
	h.T.Logf("%s served the edit after %v", s.name, time.Since(began).Round(10*time.Millisecond))
	h.commits()

	h.declare(maps.Clone(h.files).With(s.path, s.with(s.bad)))
	failed := h.Until("the bad edit to fail", func(st rig.Status) bool { return st.Daemon.LastError != "" && st.Update == nil })
	h.T.Logf("the bad edit: %s", failed.Daemon.LastError)
	rig.Equal(h.T, "the generation", failed.Generation, h.generation)
	rig.Equal(h.T, s.path, h.ReadFile(s.path), s.with(s.second))
	rig.Equal(h.T, "what "+s.name+" serves", h.Sh(s.ask), s.second)
	rig.Equal(h.T, "the main process", h.mainProcess(s), process)
}

// declare renames a config into place.
func (h *host) declare(files rig.Files) {
	h.WriteFile("/root/next", files.Butane(), 0o600)
	h.Sh("mkdir -p /etc/mcagent/config.d; mv /root/next /etc/mcagent/config.d/host.bu")
}

// commits waits for a new generation.
func (h *host) commits() {
	h.T.Helper()
	h.generation = h.Until("the update to commit", func(st rig.Status) bool {
		return st.State == "Done" && st.Generation > h.generation && st.Update == nil && st.Daemon.LastError == ""
	}).Generation
}

func (h *host) serves(s server, value string) {
	h.T.Helper()
	h.Await(s.name+" to serve "+value, `got=$(`+s.ask+`); echo "$got"; [ "$got" = `+value+` ]`)
}

func (h *host) mainProcess(s server) string {
	if s.keepsProcess == "" {
		return ""
	}
	return h.Property(s.keepsProcess, "MainPID")
}
