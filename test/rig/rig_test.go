//go:build e2e

package rig

import (
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
)

func TestMachineKeepsFilesAcrossBootsAndLeavesNothing(t *testing.T) {
	var box sandbox
	var cgroups []byte
	t.Run("life", func(t *testing.T) {
		network := NewNetwork(t)
		m := Start(t, Options{Network: network, Enable: []string{"ssh.service"}})
		box = m.box
		cgroups, _ = os.ReadFile(box.path("cgroups"))
		if got := m.Run("systemctl", "is-system-running"); got != "running" {
			t.Errorf("the system is %s", got)
		}
		if got := m.Run("mcagent", "version"); !strings.HasPrefix(got, "mcagent ") {
			t.Errorf("mcagent version printed %q", got)
		}
		for unit, want := range map[string]string{"ssh": "active", "chrony": "inactive", "auditd": "inactive"} {
			if got := m.Property(unit, "ActiveState"); got != want {
				t.Errorf("%s is %s, want %s", unit, got, want)
			}
		}

		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") })}
		listener := network.Listen(80)
		go func() { _ = server.Serve(listener) }()
		if got := m.Run("curl", "-sS", "http://"+Gateway); got != "hello" {
			t.Errorf("the gateway answered %q", got)
		}
		conn, err := network.DialContext(t.Context(), "tcp", m.IP+":22")
		Must(t, err)
		conn.Close()

		// /var/run is an absolute link.
		m.WriteFile("/var/run/"+m.Name+"/a", "volatile", 0o644)
		if _, err := os.Stat("/run/" + m.Name); err == nil {
			t.Error("a write followed a link out to the host")
		}
		m.WriteFile("/etc/kept", "kept", 0o600)
		first := m.BootID()
		m.Reboot()
		second := m.BootID()
		m.PowerCut()
		m.Boot()
		if third := m.BootID(); first == second || second == third || m.Boots() != 3 {
			t.Errorf("%d boots, with IDs %s, %s and %s", m.Boots(), first, second, third)
		}
		if m.ReadFile("/etc/kept") != "kept" || m.Exists("/run/"+m.Name) {
			t.Error("a boot must keep /etc and empty /run")
		}
	})
	for _, path := range append(strings.Fields(string(cgroups)), string(box), box.netns()) {
		if _, err := os.Stat(path); err == nil {
			t.Errorf("%s is left", path)
		}
	}
}

func TestDebian13RunsAQuadletAndStartsNoServerUnasked(t *testing.T) {
	m := Start(t, Options{Debian13: true, Enable: []string{"nginx.service"}})
	Contains(t, m.Run("systemctl", "--version"), "systemd 257")
	Equal(t, "the system", m.Run("systemctl", "is-system-running"), "running")
	Equal(t, "ports", m.Sh(`ss -Hltun | awk '{sub(/.*:/, "", $5); print $5}' | sort -u`), "80")

	m.ImportBusybox()
	m.WriteFile("/etc/containers/systemd/app.container",
		"[Container]\nImage="+BusyboxImage+"\nContainerName=app\nExec=sleep 1000\nRunInit=true\n", 0o644)
	m.Sh("systemctl daemon-reload; systemctl start app")
	Contains(t, m.Run("podman", "exec", "app", "ip", "address"), "eth0")
}
