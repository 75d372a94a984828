package packages

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/test/rig"
)

func TestParseSimulation(t *testing.T) {
	come, gone := parseSimulation([]string{
		"Remv telnet [0.17-44] [inetutils:amd64 ]",
		"Inst libc6:i386 [2.36-9] (2.41-12 Debian:13/stable [i386]) [libc-bin:amd64 ]",
		"Inst redis (5:8.0.2-3 localhost [all])",
		"Inst again [1] (1 local-deb [all])",
		"Conf redis (5:8.0.2-3 localhost [all])",
		"Installing: nothing",
	})
	rig.Equal(t, "come", fmt.Sprint(come), "[libc6:i386 2.41-12 redis 5:8.0.2-3]")
	rig.Equal(t, "gone", fmt.Sprint(gone), "[telnet 0.17-44 libc6:i386 2.36-9]")
}

func TestWhichUnitsAPackageStarts(t *testing.T) {
	const enabled, static = "[Install]\nWantedBy=multi-user.target\n", "[Service]\n"
	for _, c := range []struct {
		script, unit string
		want         bool
	}{
		{"deb-systemd-invoke $_dh_action 'a.socket' 'web.service' >/dev/null || true", enabled, true},
		{"deb-systemd-invoke $_dh_action 'web.service'", static, false},
		{"invoke-rc.d --skip-systemd-native web start || exit 1", "#!/bin/sh\n", true},
		{"systemctl enable --now web", enabled, true},
		{"systemctl disable --now web", enabled, false},
		{"systemctl try-restart web.service", enabled, false},
		{"# systemctl start web", enabled, false},
		{"systemctl start webmail.service", enabled, false},
		{"if deb-systemd-helper debian-installed 'web.service'; then\nfi\ndeb-systemd-invoke start 'web.service'", enabled, false},
	} {
		rig.Equal(t, c.script, startsUnit(c.script, "web.service", []byte(c.unit)), c.want)
	}
}

func TestAResolutionMayNotRemoveMoreOrInstallLessThanWasAsked(t *testing.T) {
	exim, postfix := plan.Package{Name: "exim", Version: "1"}, plan.Package{Name: "postfix", Version: "1"}
	q := Query{Request: plan.PackageRequest{Install: []plan.Package{{Name: "postfix"}}}}
	q.Facts.Installed = []plan.InstalledPackage{{Package: exim}}
	ops := opsOf(q, map[plan.Package]string{postfix: ""}, []plan.Package{exim})
	rig.Contains(t, fmt.Sprint(checkOps(q, ops)), "also remove exim")

	q.Request.Remove = []string{"exim"}
	rig.Must(t, checkOps(q, ops))

	q.Request.Install = []plan.Package{{Name: "mail-transport-agent"}}
	rig.Contains(t, fmt.Sprint(checkOps(q, ops)), "cannot install package mail-transport-agent")
}

func TestTheServicesThatHaveAPackageInMemory(t *testing.T) {
	root := t.TempDir()
	write := func(file, text string) {
		rig.Must(t, os.MkdirAll(filepath.Dir(root+file), 0o755))
		rig.Must(t, os.WriteFile(root+file, []byte(text), 0o644))
	}
	write("/usr/lib/libssl.so", "")
	write("/image/usr/lib/libssl.so", "")
	for pid, p := range []struct{ cgroup, root string }{
		{"/system.slice/system-web.slice/web@a.service", "/"},
		{"/system.slice/container.service/payload", "/image"},
		{"/user.slice/user-0.slice/user@0.service/init.scope", "/"},
	} {
		dir := fmt.Sprint("/proc/", pid+1)
		write(dir+"/cgroup", "0::"+p.cgroup+"\n")
		write(dir+"/maps", "7f00-7f01 r-xp 0 fe:00 12     /usr/lib/libssl.so\n7f02-7f03 rw-p 0 00:00 0 [heap]\n")
		rig.Must(t, os.Symlink(root+p.root, root+dir+"/root"))
	}
	rig.Equal(t, "the users", fmt.Sprint(servicesUsing(root+"/proc", map[string]string{"/usr/lib/libssl.so": "libssl"})), "map[libssl:[web@a.service]]")
}

func TestAnErrorHasNoPasswordOfARepository(t *testing.T) {
	rig.Equal(t, "the text", oneLine("cannot get\n  https://me:secret@example.invalid/a@b"), "cannot get https://example.invalid/a@b")
}
