//go:build e2e

// Package vm tests kernel arguments, images and power cuts on real boots.
package vm

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/mcagent/mcagent/test/rig"
	"github.com/mcagent/mcagent/test/rig/vm"
)

func TestMain(m *testing.M) {
	rig.Timeout = 15 * time.Minute // an emulated boot may take minutes on a busy machine
	m.Run()
}

type guest struct{ *vm.VM }

// The service notes what it was started on.
const webUnit = `[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=sh -c 'cat /etc/web.conf >/run/serving; ! grep -q broken /run/serving'
[Install]
WantedBy=multi-user.target
`

func start(t *testing.T, disk string) guest {
	t.Helper()
	t.Parallel()
	g := guest{vm.Start(t, disk)}
	g.WriteFile("/etc/systemd/system/web.service", webUnit)
	g.WriteFile("/etc/mcagent/policy.d/test.yaml", rig.Policy("rules:",
		"- {paths: [/etc/web.conf], actions: [restart: web.service]}", "- {paths: [/etc/data], actions: [none]}"))
	g.Sh("systemctl enable web")
	if disk == vm.GRUB {
		g.Sh("update-grub; sync")
	}
	return g
}

type machine struct {
	image     string
	arguments []string
	files     rig.Files
}

func (g guest) stage(m machine) {
	g.T.Helper()
	var files []string
	for path, text := range m.files {
		files = append(files, fmt.Sprintf(`{path: %s, contents: {source: "data:,%s"}}`, path, url.PathEscape(text)))
	}
	arguments, err := json.Marshal(m.arguments)
	if err != nil {
		g.T.Fatal(err)
	}
	g.WriteFile("/var/next.yaml", fmt.Sprintf(`{kind: MachineConfig, spec: {osImageURL: %q, kernelArguments: %s,
  config: {ignition: {version: 3.2.0}, storage: {files: [%s]}}}}`, m.image, arguments, strings.Join(files, ", ")))
}

func (g guest) bootID() string { return g.Sh("cat /proc/sys/kernel/random/boot_id") }

// apply leaves the update waiting for its reboot.
func (g guest) apply(m machine) {
	g.T.Helper()
	g.stage(m)
	g.Sh("mcagent apply /var/next.yaml || test $? = 3")
}

// reboot consents to each reboot that the update needs.
func (g guest) reboot() {
	g.T.Helper()
	id := g.bootID()
	g.Sh("systemd-run /run/tools/mcagent resume --reboot")
	g.WaitReboot(id)
}

func (g guest) update(m machine) {
	g.T.Helper()
	g.apply(m)
	g.reboot()
}

// arguments gives the command line from the host's own on.
func (g guest) arguments() string {
	_, line, _ := strings.Cut(g.Sh("cat /proc/cmdline"), "quiet")
	words := strings.Fields(line)
	for i, word := range words {
		if strings.HasPrefix(word, "ostree=") {
			words = append(words[:i], words[i+1:]...)
			break
		}
	}
	return strings.Join(words, " ")
}

func (g guest) boots() string { return fmt.Sprint(1 + strings.Count(g.Console(), "Restarting system")) }

func conf(text string) rig.Files { return rig.Files{"/etc/web.conf": text} }
