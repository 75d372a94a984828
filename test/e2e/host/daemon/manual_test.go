//go:build e2e

package daemon

import (
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

func follow(t *testing.T, m *rig.Machine, dir, page string) string {
	t.Helper()
	return m.Sh("cd " + dir + "\n" + rig.Commands(t, page, "sh"))
}

func TestTheREADMEFromAClone(t *testing.T) {
	t.Parallel()
	clone := t.TempDir()
	out, err := exec.Command("sh", "-ec", `git clone --quiet "file://$0" "$1"; cd "$1"; unset MAKEFLAGS; make demo`+"\n"+
		rig.Commands(t, "README.md", "sh checkout"), rig.Repo(t), clone).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for line := range strings.Lines(rig.Commands(t, "README.md", "text")) {
		rig.Contains(t, string(out), strings.TrimSuffix(line, "...\n"))
	}
	m := rig.Start(t, rig.Options{NoBinary: true, ReadOnlyBinds: map[string]string{"/mnt": clone, "/usr/local/bin": clone + "/bin"}})
	follow(t, m, "/mnt", "README.md")
	rig.Contains(t, m.ReadFile("/etc/motd"), "managed by mcagent")
}

func TestTheStartForTheCommandLine(t *testing.T) {
	t.Parallel()
	m := rig.Start(t, rig.Options{})
	rig.Contains(t, follow(t, m, "/root", "docs/start-cli.md"), "on trial", "the host has generation 3", "Released")
	m.Sh("test ! -e /etc/systemd/journald.conf.d; grep 1G /root/image/etc/systemd/journald.conf.d/size.conf")
}

// bare gives a machine that has the package in /root.
func bare(t *testing.T, opts rig.Options) *rig.Machine {
	t.Helper()
	opts.NoBinary, opts.ReadOnlyBinds = true, map[string]string{"/mnt": debs(t)}
	m := rig.Start(t, opts)
	m.Run("cp", "/mnt/mcagent_1.0.0_"+runtime.GOARCH+".deb", "/root")
	return m
}

func TestTheStartForABareHost(t *testing.T) {
	t.Parallel()
	m := bare(t, rig.Options{})
	before := m.ReadFile("/etc/motd")
	rig.Contains(t, follow(t, m, "/root", "docs/start-host.md"), "follows /etc/mcagent/config.d", "Released")
	rig.Equal(t, "the file afterwards", m.ReadFile("/etc/motd"), before)
}

func TestTheStartForAFleet(t *testing.T) {
	t.Parallel()
	network := rig.NewNetwork(t)
	var machines []*rig.Machine
	for range 3 {
		machines = append(machines, bare(t, rig.Options{Network: network, Enable: []string{"ssh.service"}}))
	}
	server := machines[0]
	key := server.Sh(`ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519; echo StrictHostKeyChecking no >~/.ssh/config; cat ~/.ssh/id_ed25519.pub`)
	for _, m := range machines {
		m.WriteFile("/root/.ssh/authorized_keys", key, 0o600)
		m.WriteFile("/etc/hosts", server.IP+" config.example.com\n"+machines[1].IP+" web1\n"+machines[2].IP+" web2\n", 0o644)
		m.Sh("dpkg --force-unsafe-io --install /root/*.deb")
	}
	follow(t, server, "/root", "docs/fleet.md")
	rig.Equal(t, "the files", machines[1].ReadFile("/etc/motd")+machines[2].ReadFile("/etc/motd"), "Hello, fleet.Hello, fleet.")
}
