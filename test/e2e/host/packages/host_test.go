//go:build e2e

// Package packages tests declared packages with the real apt, dpkg, dnf and rpm, on
// repositories that each test makes inside its container.
package packages

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

// pkg is a package to build. One that has a command gets the service NAME.service, the
// account NAME, the configuration file /etc/NAME/conf and the validator NAME-check.
type pkg struct{ name, version, needs, command string }

const (
	works = "exec sleep infinity"
	fails = "exit 1"
)

// files gives the package's files. Each start of its service logs its version and its config.
func (p pkg) files() rig.Files {
	files := rig.Files{"/usr/share/" + p.name + "/version": p.version}
	if p.command == "" {
		return files
	}
	expand := strings.NewReplacer("NAME", p.name, "VERSION", p.version, "COMMAND", p.command).Replace
	for file, text := range (rig.Files{
		"/etc/NAME/conf":                       "packaged VERSION\n",
		"/usr/bin/NAME":                        "#!/bin/sh\necho VERSION $(cat /etc/NAME/conf) $(ls /etc/NAME | grep -x default) >> /run/NAME.starts\nCOMMAND\n",
		"/usr/bin/NAME-check":                  "#!/bin/sh\n! grep -q invalid /etc/NAME/conf\n",
		"/usr/lib/systemd/system/NAME.service": "[Service]\nExecStart=/usr/bin/NAME\n[Install]\nWantedBy=multi-user.target\n",
	}) {
		files[expand(file)] = expand(text)
	}
	return files
}

// pause is a script that waits for as long as /run/hold-STAGE exists, but only once.
func (p pkg) pause(stage string) string {
	if p.command == "" {
		return "true"
	}
	return fmt.Sprintf("if [ -e %[1]s ] && mkdir /run/held; then while [ -e %[1]s ]; do sleep 0.1; done; fi", "/run/hold-"+stage)
}

// script runs after the package's files are in place.
func (p pkg) script() string {
	if p.command == "" {
		return "true"
	}
	return p.pause("after") + strings.ReplaceAll(`
getent passwd NAME >/dev/null || useradd --system NAME
[ -e /var/lib/NAME ] || ln -sf conf /etc/NAME/default
mkdir -p /var/lib/NAME
systemctl daemon-reload
systemctl -q enable NAME.service
systemctl restart NAME.service`, "NAME", p.name)
}

// manager has what differs between apt and dnf.
type manager struct {
	name string
	// setUp leaves the host with this package manager, and with no repository.
	setUp string
	// build puts a package whose files are in /root/build in /srv/repo, and index lists what is there.
	build func(h *host, p pkg)
	index string
	// repository is the declared file that names /srv/repo.
	repository rig.Files
	// version prints that of the installed package $1, remove removes it by hand, and install installs an archive.
	version, remove, install string
	// sign signs the repository or its packages with the key of gpg, and signed names it with the key in /etc/keys/test.asc.
	sign, signed string
	// lock is the file that the package manager locks, and program the one that runs scripts.
	lock, program string
}

var apt = manager{
	name:  "apt",
	setUp: "rm /etc/apt/sources.list.d/*",
	build: func(h *host, p pkg) {
		control := fmt.Sprintf("Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: test <test@example.invalid>\nDescription: test\n", p.name, p.version)
		if p.needs != "" {
			control += "Depends: " + p.needs + "\n"
		}
		h.WriteFile("/root/build/DEBIAN/control", control, 0o644)
		h.WriteFile("/root/build/DEBIAN/postinst", "#!/bin/sh\nset -e\n"+p.script()+"\n", 0o755)
		h.WriteFile("/root/build/DEBIAN/preinst", "#!/bin/sh\n"+p.pause("before")+"\n", 0o755)
		if p.command != "" {
			h.WriteFile("/root/build/DEBIAN/conffiles", "/etc/"+p.name+"/conf\n", 0o644)
		}
		h.Sh("dpkg-deb -Znone --build /root/build /srv/repo")
	},
	index: `cd /srv/repo; for deb in *.deb; do
		dpkg-deb --field $deb; printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' $deb $(stat -c%s $deb) $(sha256sum < $deb | cut -c-64)
	done > Packages`,
	repository: rig.Files{"/etc/apt/sources.list.d/test.list": "deb [trusted=yes] file:/srv/repo ./\n"},
	version:    `dpkg-query --show --showformat '${db:Status-Status} ${Version}\n' $1 | sed -e 's/^installed //' -e '/^config-files\|^not-installed/d'`,
	remove:     "dpkg --remove $1",
	install:    "dpkg --install /srv/repo/$1_*.deb",
	sign:       `cd /srv/repo; printf 'Date: %s\nSHA256:\n %s %s Packages\n' "$(date -Ru)" $(sha256sum < Packages | cut -c-64) $(stat -c%s Packages) | gpg --clearsign > InRelease`,
	signed:     "deb [signed-by=/etc/keys/test.asc] file:/srv/repo ./\n",
	lock:       "/var/lib/dpkg/lock-frontend",
	program:    "dpkg",
}

var dnf = manager{
	name: "dnf",
	// Debian's rpm keeps its database in the home directory, and its dnf cannot tell the release.
	setUp: `rm -r /var/lib/dpkg; mkdir -p /etc/rpm /etc/dnf/vars; echo '%_dbpath /var/lib/rpm' > /etc/rpm/macros
		echo 1 > /etc/dnf/vars/releasever; rpm --initdb`,
	build: func(h *host, p pkg) {
		spec := fmt.Sprintf("Name: %s\nVersion: %s\nRelease: 1\nSummary: test\nLicense: MIT\nBuildArch: noarch\nAutoReqProv: no\n", p.name, p.version)
		if p.needs != "" {
			spec += "Requires: " + p.needs + "\n"
		}
		// The database has no /bin/sh, so the script is run from Lua.
		spec += "%description\ntest\n%install\ncp -a /root/build/. %{buildroot}\n" +
			fmt.Sprintf("%%pre -p <lua>\nos.execute([==[%s ]==])\n%%post -p <lua>\nos.execute([==[%s ]==])\n%%files\n", p.pause("before"), p.script())
		for file := range p.files() {
			if strings.HasPrefix(file, "/etc/") {
				spec += "%dir /etc/" + p.name + "\n%config "
			}
			spec += file + "\n"
		}
		h.WriteFile("/root/test.spec", spec, 0o644)
		h.Sh("rpmbuild --quiet -bb -D '_rpmdir /srv/repo' -D '__os_install_post %nil' /root/test.spec")
	},
	index:      "createrepo_c --quiet /srv/repo",
	repository: rig.Files{"/etc/yum.repos.d/test.repo": "[test]\nname=test\nbaseurl=file:///srv/repo\ngpgcheck=0\n"},
	version:    `rpm --query --all --queryformat '%{VERSION}\n' $1`,
	remove:     "rpm --erase $1",
	install:    "rpm --install /srv/repo/noarch/$1-*.rpm",
	sign:       "rpmsign --addsign -D '_gpg_name test' /srv/repo/noarch/*.rpm; createrepo_c --quiet /srv/repo",
	signed:     "[test]\nname=test\nbaseurl=file:///srv/repo\ngpgcheck=1\ngpgkey=file:///etc/keys/test.asc\n",
	lock:       "/var/lib/rpm/.rpm.lock",
	program:    "rpm",
}

type host struct {
	*rig.Machine
	manager
	t *testing.T
}

// start boots a host whose repository has some packages.
func start(t *testing.T, m manager, all ...pkg) *host {
	t.Helper()
	h := &host{rig.Start(t, rig.Options{Debian13: true}), m, t}
	h.Sh(m.setUp + "; mkdir -p /srv/repo")
	h.WriteFile("/etc/mcagent/policy.d/test.yaml", rig.Policy("rules: [{name: check, paths: [/etc/demo/conf], validators: [[demo-check]]}]"), 0o644)
	for _, p := range all {
		h.Sh("rm -rf /root/build")
		for file, text := range p.files() {
			h.WriteFile("/root/build"+file, text, 0o644)
		}
		h.Sh("[ ! -e /root/build/usr/bin ] || chmod +x /root/build/usr/bin/*")
		m.build(h, p)
	}
	h.Sh(m.index)
	return h
}

// each runs a test with each package manager.
func each(t *testing.T, test func(t *testing.T, m manager)) {
	for _, m := range []manager{apt, dnf} {
		t.Run(m.name, func(t *testing.T) { test(t, m) })
	}
}

// declare writes a config with the repository, a list of packages, and more entries of storage.files.
func (h *host) declare(packages string, files ...string) string {
	text := strings.Replace(h.repository.Butane(), "variant: fcos\nversion: 1.5.0", "variant: mcagent\nversion: 1.0.0\npackages: ["+packages+"]", 1)
	for _, entry := range files {
		text += "    - " + entry + "\n"
	}
	h.WriteFile("/root/config.bu", text, 0o644)
	return "/root/config.bu"
}

func (h *host) apply(status int, packages string, files ...string) string {
	h.t.Helper()
	return h.Mcagent(status, "apply", "--yes", h.declare(packages, files...))
}

func (h *host) byHand(script, name string) string {
	h.t.Helper()
	return h.Run("sh", "-ec", script, "sh", name)
}

// has checks the installed version of a package, which is "" for none.
func (h *host) has(name, version string) {
	h.t.Helper()
	rig.Equal(h.t, "the version of "+name, h.byHand(h.version, name), version)
}

// started checks each start of demo.service since the last call, and whether it runs now.
func (h *host) started(running bool, starts ...string) {
	h.t.Helper()
	rig.Equal(h.t, "the starts of demo.service", h.Sh("touch /run/demo.starts; cat /run/demo.starts; rm /run/demo.starts"), strings.Join(starts, "\n"))
	rig.Equal(h.t, "demo.service runs", h.Property("demo.service", "ActiveState") == "active", running)
}

// withoutRepository runs do while the repository is gone.
func (h *host) withoutRepository(do func()) {
	h.t.Helper()
	h.Sh("mv /srv/repo /srv/gone")
	do()
	h.Sh("mv /srv/gone /srv/repo")
}

// fingerprint lists the files that a package manager would change.
func (h *host) fingerprint() string {
	return h.Sh(`find /etc /usr/bin /usr/sbin /var/lib/apt /var/lib/dpkg /var/lib/dnf /var/cache /var/log/apt /var/log/dnf* /var/lib/rpm/*.sqlite /var/tmp/mcagent* \
		! -type d -printf '%p %s %T@\n' 2>/dev/null | sort`)
}

// same ends the test at the first line that only one of two lists has.
func same(t *testing.T, what, got, want string) {
	t.Helper()
	for _, pair := range [][2]string{{got, want}, {want, got}} {
		for line := range strings.SplitSeq(pair[0], "\n") {
			if !strings.Contains("\n"+pair[1]+"\n", "\n"+line+"\n") {
				t.Fatalf("%s: only one side has %q", what, line)
			}
		}
	}
}
