//go:build e2e

// Package transaction tests that an update on a real systemd is all or nothing.
package transaction

import (
	"strings"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

// The service notes the file that it started on, and does as that says.
const webUnit = `[Service]
Type=notify
NotifyAccess=all
ExecStart=/usr/local/bin/web
TimeoutStopSec=1
[Install]
WantedBy=multi-user.target
`

const webProgram = `#!/bin/sh
conf=$(cat /etc/web.conf)
echo "$conf" >/run/serving
case $conf in
broken) exit 1 ;;
hangs) exec sleep 1000 ;;
held) until [ -e /run/go ]; do sleep 0.05; done ;;
esac
systemd-notify --ready
[ "$conf" != flaps ] || exit 1
exec sleep 1000000
`

const policy = `apiVersion: mcagent.io/v1
kind: Policy
spec:
  settle: 300ms
  rules:
    - paths: [/etc/web.conf]
      actions: [{restart: web.service}]
    - paths: [/etc/impatient.conf]
      actions: [{restart: web.service, timeout: 2s}]
    - paths: [/etc/boot.conf]
      actions: [reboot]
    - paths: [/etc/data, /srv]
      actions: [none]
`

type host struct {
	*rig.Machine
	t *testing.T
}

// start boots a host whose service runs on generation 1.
func start(t *testing.T, opts rig.Options) *host {
	t.Helper()
	t.Parallel()
	h := &host{rig.New(t, opts), t}
	h.WriteFile("/usr/local/bin/web", webProgram, 0o755)
	h.WriteFile("/usr/lib/systemd/system/web.service", webUnit, 0o644)
	h.WriteFile("/etc/mcagent/policy.d/test.yaml", policy, 0o644)
	h.Boot()
	h.apply(0, conf("old"))
	h.Run("systemctl", "enable", "web.service")
	return h
}

func conf(text string) rig.Files { return rig.Files{"/etc/web.conf": text} }

// stage writes a config with the files and with more of Butane's YAML, and gives its path.
func (h *host) stage(name string, declared rig.Files, more ...string) string {
	h.t.Helper()
	path := "/root/" + name + ".bu"
	h.WriteFile(path, declared.Butane(more...), 0o600)
	return path
}

func (h *host) apply(status int, declared rig.Files, flags ...string) string {
	h.t.Helper()
	return h.Mcagent(status, append([]string{"apply", "--yes", h.stage("config", declared)}, flags...)...)
}

// rebootInto does not look at how apply ends, since the reboot may end it.
func (h *host) rebootInto(config string, flags ...string) {
	h.t.Helper()
	boot := h.BootID()
	if r := h.Exec(append([]string{"mcagent", "apply", "--yes", "--reboot", config}, flags...)...); r.Code == 1 {
		h.t.Fatal(r)
	}
	h.WaitReboot(boot)
}

// awaitIdle waits until no update is open and no guard is left, with no one's help.
func (h *host) awaitIdle() rig.Status {
	h.t.Helper()
	h.Until("the update to end", func(s rig.Status) bool { return s.Update == nil })
	h.Await("the guard and each stray file to go", `test -z "$(find /etc -name '*mcagent-*')"`)
	return h.Until("the status", func(rig.Status) bool { return true })
}

// want checks the state, and that the service is up on the file, which has that text.
func (h *host) want(state, text string) rig.Status {
	h.t.Helper()
	s := h.awaitIdle()
	file, serving := h.ReadFile("/etc/web.conf"), strings.TrimSpace(h.ReadFile("/run/serving"))
	if active := h.Property("web.service", "ActiveState"); s.State != state || file != text || serving != text || active != "active" {
		h.t.Fatalf("the host is %+v, the file says %q, and the service is %s on %q; want %s and %q", s, file, active, serving, state, text)
	}
	return s
}
