package cli

import (
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

func TestAReleasedPathStaysWhenItsEntryIsDropped(t *testing.T) {
	r := newTree(t)
	r.write("/etc/motd", "original")
	config := r.config("/etc/motd", "ours")
	r.run(0, "apply", config)
	rig.Contains(t, r.run(1, "release", "--path=/etc/motd", "--path=/etc/other").Stderr, "cannot release /etc/other")
	r.write("/etc/motd", "by hand")
	r.run(2, "verify")

	released := r.run(0, "release", "--path=/etc/motd")
	rig.Contains(t, released.Stdout+released.Stderr, "Released /etc/motd", "motd.original")
	r.run(0, "verify")
	again := r.run(0, "apply", config)
	rig.Contains(t, again.Stdout+again.Stderr, "/etc/motd is released on this host")
	r.run(0, "apply", r.config("/etc/issue", "hello"))
	rig.Equal(t, "the file", r.read("/etc/motd"), "by hand")
}

func TestImportPrintsAConfigAndWarnsOnStandardError(t *testing.T) {
	r := newTree(t)
	r.write("/etc/app/key", "-----BEGIN PRIVATE KEY-----\n")
	result := r.run(0, "import", "/etc/app")
	rig.Contains(t, result.Stdout, "variant: mcagent", "path: /etc/app/key")
	rig.Contains(t, result.Stderr, "the contents of /etc/app/key are left out")
	rig.Contains(t, r.run(0, "import", "--with-private", "/etc/app").Stdout, "BEGIN PRIVATE KEY")
}
