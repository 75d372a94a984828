//go:build e2e

// Package fleet tests hosts that follow a config server, all on real systemd with the shipped units.
package fleet

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

const webUnit = `[Service]
ExecStartPre=sh -c 'cp /etc/web.conf /run/serving; ! grep -q broken /run/serving'
ExecStart=sleep 100000
[Unit]
StartLimitIntervalSec=0
[Install]
WantedBy=multi-user.target
`

type fleet struct {
	t       *testing.T
	network *rig.Network
	server  *rig.Machine
	hosts   []*rig.Machine
}

func (f *fleet) machine(name, unit string) *rig.Machine {
	text, err := os.ReadFile(filepath.Join(rig.Repo(f.t), "systemd", unit))
	if err != nil {
		f.t.Fatal(err)
	}
	m := rig.New(f.t, rig.Options{Hostname: name, Network: f.network})
	m.WriteFile("/usr/lib/systemd/system/"+unit, string(text), 0o644)
	m.WriteFile("/usr/lib/systemd/system/"+unit+".d/quick.conf", "[Service]\nRestartSec=200ms\n", 0o644)
	m.Boot()
	return m
}

// start brings a server and three hosts to generation 1.
func start(t *testing.T) *fleet {
	t.Helper()
	t.Parallel()
	f := &fleet{t: t, network: rig.NewNetwork(t)}
	f.server = f.machine("server", "mcagent-server.service")
	f.server.WriteFile("/etc/mcagent/fleet.d/policy.yaml", rig.Policy("checks: [unit: web.service]", "rules:",
		"- {paths: [/etc/web.conf], actions: [restart: web.service]}", "- {paths: [/etc/data], actions: [none]}"), 0o600)
	f.publish(rig.Files{"/etc/web.conf": "one"})
	f.server.Sh(`mcagent certs /root/pki --server ` + f.server.IP + ` --host h1,h2,h3 --operator admin
		cp -r /root/pki/server /etc/mcagent/server-tls; systemctl enable --now mcagent-server`)
	for _, name := range []string{"h1", "h2", "h3"} {
		h := f.machine(name, "mcagent.service")
		for _, file := range []string{"ca.crt", "tls.crt", "tls.key"} {
			h.WriteFile("/etc/mcagent/tls/"+file, f.server.ReadFile("/root/pki/hosts/"+name+"/"+file), 0o600)
		}
		h.WriteFile("/usr/lib/systemd/system/web.service", webUnit, 0o644)
		h.WriteFile("/etc/mcagent/daemon.env", "MCAGENT_FLAGS=--server "+f.server.IP+"\n", 0o644)
		h.Sh("systemctl enable web; systemctl enable --now mcagent")
		f.hosts = append(f.hosts, h)
	}
	f.converges(1, "one")
	return f
}

func (f *fleet) publish(files rig.Files) {
	f.server.WriteFile("/root/next", files.Butane(), 0o600)
	f.server.Run("mv", "/root/next", "/etc/mcagent/fleet.d/all.bu")
}

func (f *fleet) operator(command string) string {
	return "mcagent " + command + " --tls /root/pki/operators/admin --server " + f.server.IP
}

func (f *fleet) shows(pattern string) {
	f.t.Helper()
	f.server.Await("the status to match "+pattern, f.operator("status")+" | tee /dev/stderr | grep -E '"+pattern+"'")
}

// converges waits until each host runs on a text. Generation 0 is any.
func (f *fleet) converges(generation int, text string) {
	f.t.Helper()
	for _, h := range f.hosts {
		h.Await(text, "grep -x "+text+" /run/serving; systemctl is-active web")
		h.Until("the commit", func(s rig.Status) bool { return s.State == "Done" && (generation == 0 || s.Generation == generation) })
	}
	f.shows("All pools are up to date")
	f.shows("^all +3/3 +3 +0 +0 ")
}

func TestARebootGoesOneHostAtATimeAndABadChangeStopsAtTheFirst(t *testing.T) {
	f := start(t)
	f.publish(rig.Files{"/etc/web.conf": "two", "/etc/unknown": ""})
	f.converges(2, "two")
	var steps []string
	for _, h := range f.hosts {
		rig.Equal(t, "boots", h.Boots(), 2)
		// All share one clock.
		times := strings.Fields(h.Sh("journalctl -q -o short-unix MCAGENT_GENERATION=2 | cut -d' ' -f1"))
		steps = append(steps, times[0]+" begin", times[len(times)-1]+" end")
	}
	slices.Sort(steps)
	for i, step := range steps {
		if strings.HasSuffix(step, "begin") != (i%2 == 0) {
			t.Fatalf("the updates overlap: %v", steps)
		}
	}

	f.publish(rig.Files{"/etc/web.conf": "broken", "/etc/unknown": ""})
	f.shows("node h1 failed, which halts")
	f.shows("h1 .*Failed .*web.service")
	f.hosts[0].Reaches("Degraded", 2)
	rig.Contains(t, f.server.Sh(f.operator("retry --node h1")), "h1")
	f.server.Run("systemctl", "restart", "mcagent-server")
	f.shows("node h1 failed, which halts")
	for _, h := range f.hosts[1:] {
		h.Sh("test -z \"$(journalctl -q MCAGENT_GENERATION=3)\"")
	}
	rig.Contains(t, f.server.Sh("curl -fsS 127.0.0.1:8798/metrics"), "mcagent_server_hosts")

	f.server.Sh(f.operator("pause --pool all"))
	f.publish(rig.Files{"/etc/web.conf": "mended", "/etc/unknown": ""})
	f.shows("paused|halts")
	f.server.Sh(f.operator("unpause --pool all"))
	f.converges(0, "mended")
}

func TestATransferSurvivesAPartitionAndAKillOfEitherSide(t *testing.T) {
	f := start(t)
	h := f.hosts[0]
	// On this link a transfer takes seconds.
	f.server.Run("tc", "qdisc", "add", "dev", "eth0", "root", "tbf", "rate", "16mbit", "burst", "64k", "latency", "1s")
	for i, fault := range []func(){
		func() { h.Run("systemctl", "kill", "--signal=KILL", "mcagent") },
		func() { f.server.Run("systemctl", "kill", "--signal=KILL", "mcagent-server") },
		func() {
			f.network.SetLink(h, false)
			h.Await("the connection to be given up", "ss -K dst "+f.server.IP+"; mcagent status | grep 'no connection'")
			f.network.SetLink(h, true)
		},
	} {
		text := fmt.Sprint("v", i)
		files := rig.Files{"/etc/web.conf": text}
		for n := range 30 {
			var data strings.Builder
			for data.Len() < 128<<10 {
				data.WriteString(rand.Text())
			}
			files[fmt.Sprint("/etc/data/", n)] = data.String()
		}
		const pack = "$(du -sb /var/lib/mcagent/server 2>/dev/null | cut -f1)"
		before := h.Sh("echo " + pack)
		f.publish(files)
		h.Sh("until [ " + pack + " -gt $((" + before + " + 300000)) ]; do sleep 0.01; done")
		fault()
		f.converges(i+2, text)
		rig.Equal(t, "the last file", h.ReadFile("/etc/data/29") == files["/etc/data/29"], true)
	}
}
