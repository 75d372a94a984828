//go:build e2e

package transaction

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

// applyFiles applies the host's first config with more entries of storage.files, in YAML.
func (h *host) applyFiles(entries string, flags ...string) {
	h.t.Helper()
	h.WriteFile("/root/files.bu", "variant: fcos\nversion: 1.5.0\nstorage: {files: [{path: /etc/web.conf, contents: {inline: old}}, "+entries+"]}\n", 0o600)
	h.Exec(append([]string{"mcagent", "apply", "--yes", "/root/files.bu"}, flags...)...)
}

func (h *host) wantOutput(script, want string) {
	h.t.Helper()
	rig.Equal(h.t, script, strings.Join(strings.Fields(h.Sh(script)), " "), want)
}

// installDemo installs a version of a package that has a conffile, a program and a link.
func (h *host) installDemo(version int) {
	h.t.Helper()
	h.Sh(fmt.Sprintf(`cd /root; mkdir -p deb/DEBIAN deb/etc/data deb/srv
printf 'Package: demo\nVersion: %[1]d\nArchitecture: all\nMaintainer: none\nDescription: demo\n' >deb/DEBIAN/control
echo /etc/data/demo >deb/DEBIAN/conffiles; echo v%[1]d | tee deb/etc/data/demo >deb/srv/demo
ln -sfn demo-%[1]d deb/srv/current; touch -h -d '1 hour ago' deb/srv/current
dpkg-deb -Znone -b deb demo.deb && dpkg --force-confold -i demo.deb`, version))
}

// setACL lets UID 33 read a file, or with the kind "default", what is made in a directory.
func (h *host) setACL(kind, path string) {
	h.t.Helper()
	h.Run("perl", "-e", `require "syscall.ph"; my ($name, $path) = @ARGV;
my $acl = pack("V(vvV)*", 2, 1,6,-1, 2,4,33, 4,4,-1, 16,4,-1, 32,0,-1);
syscall(&SYS_setxattr, $path, $name, $acl, length $acl, 0) == 0 or die $!`, "system.posix_acl_"+kind, path)
}

func TestOthersKeepWhatIsTheirs(t *testing.T) {
	h := start(t, rig.Options{})

	// A trial's rollback takes back a mode and a line, and saves an edit and a link.
	h.Sh("printf first >/srv/lines; echo row1 >/srv/db; stat -c %i /srv/db >/root/inode")
	h.applyFiles(`{path: /srv/lines, append: [{inline: "ours\n"}]}, {path: /srv/db, mode: 0600, user: {id: 33}},
  {path: /srv/edited, contents: {inline: x}}, {path: /srv/linked, contents: {inline: x}}, {path: /srv/moved/file, contents: {inline: x}}`, "--try", "5m")
	h.wantOutput("cat /srv/lines; stat -c '%a %u' /srv/db", "first ours 600 33")
	h.Sh(`cd /srv; echo later >>lines; echo row2 >>db; echo by-hand >edited; ln -sf elsewhere linked
echo data >moved/data; mv moved new; ln -s new moved; mcagent rollback --yes`)
	h.wantOutput("cd /srv; cat lines db moved/data; stat -c '%a %u' db; stat -c %i db | cmp - /root/inode", "first later row1 row2 data 644 0")
	h.wantOutput("cd /var/lib/mcagent/overwritten; cat */srv/edited */srv/linked.link", "by-hand elsewhere")

	// New contents keep an ACL through a change of mode, and inherit none.
	const keys = `{path: /srv/keys/shared, mode: %#o, contents: {inline: %[2]s}}, {path: /srv/keys/private, mode: 0640, contents: {inline: %[2]s}}`
	h.applyFiles(fmt.Sprintf(keys, 0o640, "one"))
	h.setACL("access", "/srv/keys/shared")
	h.Sh("chmod 640 /srv/keys/shared")
	h.setACL("default", "/srv/keys")
	h.applyFiles(fmt.Sprintf(keys, 0o440, "two"))
	h.wantOutput("setpriv --reuid 33 --regid 33 --clear-groups cat /srv/keys/shared /srv/keys/private 2>/dev/null || true", "two")

	// A package's upgrade outlasts a rollback, a repair and the drop.
	const link = `{path: /srv/current, contents: {inline: ours}}`
	const demo = `{path: /etc/data/demo, contents: {inline: ours}}, {path: /srv/demo, contents: {inline: ours}}, ` + link
	h.installDemo(1)
	h.applyFiles(`{path: /srv/demo, contents: {inline: ours}}, `+link, "--try", "5m")
	h.installDemo(2)
	h.wantOutput("mcagent rollback --yes >/dev/null; cat /srv/demo; readlink /srv/current", "v2 demo-2")
	h.applyFiles(demo)
	h.installDemo(3)
	h.applyFiles(demo)
	h.wantOutput("cat /srv/demo /etc/data/demo", "oursours")
	h.applyFiles("")
	h.wantOutput("dpkg --verify demo; cat /srv/demo /etc/data/*; readlink /srv/current", "v3 v3 demo-3")
	h.applyFiles(link)
	h.installDemo(4)
	h.applyFiles("")
	h.wantOutput("readlink /srv/current", "demo-4")
	h.applyFiles(link)
	h.Run("dpkg", "--purge", "demo")
	h.applyFiles("")
	rig.Equal(t, "the link of a purged package is there", h.Exists("/srv/current"), false)

	// Lines in an account file come and go beside a later group, and parents in a home are its user's.
	h.WriteFile("/etc/mcagent/policy.d/more.yaml", "{apiVersion: mcagent.io/v1, kind: Policy, metadata: {name: more}, spec: {rules: [{paths: [/etc/group, /home], actions: [none]}]}}", 0o644)
	h.Sh("useradd -m ann")
	h.applyFiles(`{path: /etc/group, append: [{inline: "extra:x:2330:\n"}]}, {path: /home/ann/.config/tool/rc, contents: {inline: x}}`)
	h.wantOutput("groupadd later; mcagent verify >/dev/null; stat -c %U /home/ann/.config /home/ann/.config/tool; getent group extra", "ann ann extra:x:2330:")
	h.applyFiles("")
	h.wantOutput("cut -d: -f1 /etc/group | grep -x -e extra -e later", "later")
}
