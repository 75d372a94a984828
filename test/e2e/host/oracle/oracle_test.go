//go:build e2e

// Package oracle compares mcagent's trees with those of the real Ignition and systemctl.
package oracle

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/mcagent/mcagent/test/rig"
	"github.com/mcagent/mcagent/test/sample"
)

func TestMain(m *testing.M) {
	sample.Seed(60)
	m.Run()
}

const host = `
mkdir -p etc/systemd/system/multi-user.target.wants usr/lib/systemd/system home/core etc/default
chown 1000:1000 home/core
printf 'root:x:0:0::/root:/bin/sh\ncore:x:1000:1000::/home/core:/bin/sh\n' >etc/passwd
printf 'root:x:0:\ncore:x:1000:\n' >etc/group
printf 'root:*:19000:0:99999:7:::\ncore:*:19000:0:99999:7:::\n' >etc/shadow
printf 'USERGROUPS_ENAB yes\nHOME_MODE 0700\n' >etc/login.defs
echo SHELL=/bin/sh >etc/default/useradd
for unit in vendor wanted serial@; do
	printf '[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n' >usr/lib/systemd/system/$unit.service
done`

func TestTreesAgreeWithIgnitionAndItsHostsAreAdopted(t *testing.T) {
	binary := rig.Binary(t)
	ignition := rig.Ignition(rig.Cached(t, "ignition", "", func(dir string) error { return rig.Ignition(dir).Unpack() }))
	rapid.Check(t, func(rt *rapid.T) {
		dir, c := t.TempDir(), sample.Draw(rt, true)
		run := func(cmd *exec.Cmd) {
			if out, err := cmd.CombinedOutput(); err != nil {
				rt.Fatalf("%v: %v\n%s", cmd.Args, err, out)
			}
		}
		ours, theirs := dir+"/ours", dir+"/theirs"
		spell := func(c sample.Config) string {
			if err := os.WriteFile(dir+"/config.ign", []byte(c.Ignition(rt, "3.1.0", "3.2.0", "3.3.0")), 0o600); err != nil {
				rt.Fatal(err)
			}
			return dir + "/config.ign"
		}
		run(exec.Command("chmod", "755", dir, filepath.Dir(dir))) // Ignition writes keys as their user
		for _, root := range []string{ours, theirs} {
			run(exec.Command("sh", "-ec", `umask 022; mkdir "$0"; cd "$0"`+host, root))
		}
		run(exec.Command(binary, "apply", "--root", ours, spell(c)))
		// For an instance, Ignition would ask the running systemd for its version.
		plain := c
		plain.Units = slices.Clone(c.Units)
		for i, u := range plain.Units {
			if strings.Contains(u.Name, "@") {
				plain.Units[i].Enabled = nil
			}
		}
		files, err := ignition.Files(spell(plain), theirs)
		if err != nil {
			rt.Fatal(err)
		}
		run(files)
		// Ignition leaves the links to the first boot.
		for _, u := range c.Units {
			if u.Enabled != nil && *u.Enabled {
				run(exec.Command("systemctl", "--root", theirs, "enable", u.Name))
			}
		}
		if diff := cmp.Diff(meaning(rt, theirs), meaning(rt, ours)); diff != "" {
			rt.Fatalf("-Ignition +mcagent:\n%s", diff)
		}

		// A host that Ignition provisioned is adopted as it is.
		before, _ := sample.Tree(theirs)
		run(exec.Command(binary, "apply", "--root", theirs, "--policy", "strict", "--max-disruption", "none", spell(c)))
		if after, _ := sample.Tree(theirs); !maps.Equal(before, after) {
			rt.Fatalf("the adoption wrote:\n%s", cmp.Diff(before, after))
		}
	})
}

var (
	aging = regexp.MustCompile(`(:\d*){7}\\n`)
	key   = regexp.MustCompile(`ssh-ed25519 \w+ \w+`)
)

// meaning leaves out where the two are meant to differ.
func meaning(t *rapid.T, root string) map[string]string {
	tree, err := sample.Tree(root, "/etc/.ignition-result.json", "/etc/selinux", "/etc/systemd/system-preset",
		"/etc/passwd-", "/etc/group-", "/etc/shadow-", "/etc/.pwd.lock")
	if err != nil {
		t.Fatal(err)
	}
	// A declared password does not age, both marks mean that a group has none, and members have no order.
	tree["/etc/shadow"] = aging.ReplaceAllString(tree["/etc/shadow"], ";")
	tree["/etc/group"] = strings.NewReplacer(":!:", ":x:", "deploy,core", "core,deploy").Replace(tree["/etc/group"])
	// Keys go where this host's sshd reads them.
	for _, path := range slices.Sorted(maps.Keys(tree)) {
		if home, _, ok := strings.Cut(path, "/.ssh/"); ok {
			tree[filepath.Base(home)+"'s keys"] += strings.Join(key.FindAllString(tree[path], -1), ",")
			delete(tree, path)
		}
	}
	return tree
}
