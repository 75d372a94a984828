//go:build e2e

// Package daemon tests the packaged daemon on bare hosts.
package daemon

import (
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

var packages struct {
	sync.Once
	dir string
	err error
}

func TestMain(m *testing.M) {
	m.Run()
	_ = os.RemoveAll(packages.dir)
}

// debs gives a directory with the packages 1.0.0 and 1.0.1.
func debs(t testing.TB) string {
	t.Helper()
	repo, binary := rig.Repo(t), rig.Binary(t)
	packages.Do(func() {
		packages.dir, packages.err = os.MkdirTemp("", "mcagent-debs-")
		for _, version := range []string{"1.0.0", "1.0.1"} {
			if packages.err == nil {
				packages.err = rig.Host("make", "-C", repo, "package", "FORMATS=deb", "ARCHES="+runtime.GOARCH,
					"VERSION="+version, "BINARY="+binary, "DIST="+packages.dir)
			}
		}
	})
	if packages.err != nil {
		t.Fatal(packages.err)
	}
	return packages.dir
}

const (
	source       = "/etc/mcagent/config.d/host.bu"
	settingsFile = "/etc/mcagent/settings.yaml"
	quick        = "recheck: 200ms\n"
)

// The service notes the file that it started on. It fails on "broken", and starts slowly on "held".
const webUnit = `[Service]
ExecStartPre=sh -c 'cp /etc/web.conf /run/serving; while grep -q held /run/serving && [ ! -e /run/go ]; do sleep 0.05; done; ! grep -q broken /run/serving'
ExecStart=sleep 100000
[Unit]
StartLimitIntervalSec=0
[Install]
WantedBy=multi-user.target
`

type host struct{ *rig.Machine }

// start installs the package on a host, whose service then runs on generation 1.
func start(t testing.TB, network *rig.Network, settings string) host {
	t.Helper()
	h := host{rig.New(t, rig.Options{NoBinary: true, Network: network, ReadOnlyBinds: map[string]string{"/mnt": debs(t)}})}
	h.WriteFile("/usr/lib/systemd/system/web.service", webUnit, 0o644)
	h.WriteFile("/etc/mcagent/policy.d/test.yaml", rig.Policy("rules:",
		"- {paths: [/etc/web.conf], actions: [restart: web.service], drift: repair}",
		"- {paths: [/etc/guarded], actions: [none], drift: block}",
		"- {paths: [/etc/data], actions: [none]}"), 0o644)
	h.WriteFile(settingsFile, quick+settings, 0o644)
	h.Boot()
	h.install("1.0.0")
	h.Run("systemctl", "enable", "web.service")
	h.putConfig(conf("one"))
	h.Reaches("Done", 1)
	return h
}

func (h host) install(version string) {
	h.T.Helper()
	h.Run("dpkg", "--force-unsafe-io", "--install", filepath.Join("/mnt", "mcagent_"+version+"_"+runtime.GOARCH+".deb"))
}

func conf(text string) rig.Files { return rig.Files{"/etc/web.conf": text} }

// rebooting declares a file that no rule covers.
func rebooting(text string) rig.Files { return conf(text).With("/etc/unknown", text) }

// putConfig renames a config into place.
func (h host) putConfig(files rig.Files) {
	h.T.Helper()
	h.WriteFile("/root/next", files.Butane(), 0o600)
	h.Run("mv", "/root/next", source)
}

func (h host) serves(text string) {
	h.T.Helper()
	rig.Equal(h.T, "what the service runs on", h.Sh("systemctl is-active --quiet web.service; cat /run/serving"), text)
}

func (h host) configure(settings string) {
	h.T.Helper()
	h.WriteFile(settingsFile, quick+settings, 0o644)
	h.Run("systemctl", "reload", "mcagent")
}
