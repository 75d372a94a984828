//go:build e2e

// Package transaction tests that an update on a real systemd is all or nothing.
package transaction

import (
	"encoding/json"
	"fmt"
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

type files map[string]string

func conf(text string) files { return files{"/etc/web.conf": text} }

func (f files) with(path, text string) files {
	f[path] = text
	return f
}

// stage writes a config with the files and with more of Butane's YAML, and gives its path.
func (h *host) stage(name string, declared files, more ...string) string {
	h.t.Helper()
	text := "variant: fcos\nversion: 1.5.0\nstorage:\n  files:\n"
	for path, contents := range declared {
		text += fmt.Sprintf("    - {path: %q, contents: {inline: %q}}\n", path, contents)
	}
	path := "/root/" + name + ".bu"
	h.WriteFile(path, text+strings.Join(more, ""), 0o600)
	return path
}

func (h *host) mcagent(status int, args ...string) string {
	h.t.Helper()
	r := h.Exec(append([]string{"mcagent"}, args...)...)
	if r.Code != status {
		h.t.Fatalf("mcagent %s: want exit status %d, got %v", strings.Join(args, " "), status, r)
	}
	return r.Stdout + r.Stderr
}

func (h *host) apply(status int, declared files, flags ...string) string {
	h.t.Helper()
	return h.mcagent(status, append([]string{"apply", "--yes", h.stage("config", declared)}, flags...)...)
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

type status struct {
	State      string
	Generation int
	Update     *struct {
		Phase, Waiting string
	}
	Failure struct{ Error string }
}

func (h *host) status() (s status, err error) {
	r := h.Exec("mcagent", "status", "-o", "json")
	if err := json.Unmarshal([]byte(r.Stdout), &s); err != nil {
		return s, fmt.Errorf("%w: %v", err, r)
	}
	return s, nil
}

// settled waits until no update is open and no guard is left, with no one's help.
func (h *host) settled() (s status) {
	h.t.Helper()
	rig.Eventually(h.t, "the update to end", func() (err error) {
		if s, err = h.status(); err != nil {
			return err
		}
		if s.Update != nil {
			return fmt.Errorf("it is at %+v", *s.Update)
		}
		if r := h.Exec("find", "/etc", "-name", "*mcagent-*"); r.Code != 0 || r.Stdout != "" {
			return fmt.Errorf("stray files: %v", r)
		}
		return nil
	})
	return s
}

// want insists on the state, and that the service is up on the file, which has that text.
func (h *host) want(state, text string) status {
	h.t.Helper()
	s := h.settled()
	file, serving := h.ReadFile("/etc/web.conf"), strings.TrimSpace(h.ReadFile("/run/serving"))
	if active := h.Property("web.service", "ActiveState"); s.State != state || file != text || serving != text || active != "active" {
		h.t.Fatalf("the host is %+v, the file says %q, and the service is %s on %q; want %s and %q", s, file, active, serving, state, text)
	}
	return s
}

func (h *host) await(what, script string) {
	h.t.Helper()
	rig.Eventually(h.t, what, func() error {
		if r := h.Exec("sh", "-ec", script); r.Code != 0 {
			return fmt.Errorf("%v", r)
		}
		return nil
	})
}

func (h *host) wantText(text string, parts ...string) {
	h.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			h.t.Fatalf("want %q in:\n%s", part, text)
		}
	}
}
