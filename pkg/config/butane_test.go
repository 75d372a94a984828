package config_test

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/test/rig"
)

const butane = `variant: openshift
version: 4.14.0
metadata:
  name: a
  labels: {machineconfiguration.openshift.io/role: worker}
openshift: {kernel_arguments: [a=1], kernel_type: realtime, extensions: [usbguard]}
storage:
  files: [{path: /etc/a, mode: 0600, contents: {inline: a}}]
  filesystems: [{device: /dev/sdb, path: /var/data, format: xfs, with_mount_unit: true}]
`

const bootDevice = `variant: fcos
version: 1.5.0
boot_device:
  luks: {tpm2: true, discard: true}
  mirror: {devices: [/dev/sda, /dev/sdb]}
`

func TestButaneStandsForAMachineConfig(t *testing.T) {
	r := resolve(t, butane)
	equal(t, r.OS, config.OS{KernelArguments: []string{"a=1"}, KernelType: "realtime", Extensions: []string{"usbguard"}})
	equal(t, r.Units, []config.Unit{{Name: "var-data.mount", Enabled: new(true)}})
	if unit := text(t, r, "/etc/systemd/system/var-data.mount"); !strings.Contains(unit, "Where=/var/data\nWhat=/dev/sdb\nType=xfs\n") {
		t.Errorf("the mount unit is:\n%s", unit)
	}
}

func TestBootDeviceIsRecordedAsItsDisks(t *testing.T) {
	r := resolve(t, bootDevice)
	equal(t, slices.Sorted(maps.Keys(r.Frozen)), []string{"storage.disks", "storage.filesystems", "storage.luks", "storage.raid"})
	if other := resolve(t, strings.Replace(bootDevice, "tpm2: true", "threshold: 1", 1)); other.Frozen["storage.luks"] == r.Frozen["storage.luks"] {
		t.Error("a change of its encryption is not seen")
	}
}

func TestEachButaneVariant(t *testing.T) {
	for _, head := range []string{"fcos, version: 1.0.0", "fcos, version: 1.7.0", "flatcar, version: 1.1.0", "r4e, version: 1.0.0", "fiot, version: 1.0.0"} {
		equal(t, text(t, resolve(t, "{variant: "+head+", storage: {files: [{path: /a, contents: {inline: a}}]}}"), "/a"), "a")
	}
}

func TestButaneReadsOnlyInsideItsFilesDirectory(t *testing.T) {
	dir := t.TempDir()
	rig.Must(t, os.MkdirAll(dir+"/files/tree/bin", 0o755))
	for name, mode := range map[string]os.FileMode{"secret": 0o600, "files/key": 0o600, "files/tree/plain": 0o600, "files/tree/bin/tool": 0o700} {
		rig.Must(t, os.WriteFile(dir+"/"+name, []byte(name), mode))
	}
	rig.Must(t, os.Symlink("../secret", dir+"/files/out"))
	load := func(body string) (*config.Resolved, error) {
		return tryResolve(t, config.LoadOptions{FilesDir: dir + "/files"}, config.ResolveOptions{}, "variant: fcos\nversion: 1.5.0\n"+body)
	}

	r := get(load(`storage: {trees: [{local: tree, path: /opt}], files: [{path: /a, contents: {local: key}}]}
systemd: {units: [{name: a.service, contents_local: key}]}
passwd: {users: [{name: core, ssh_authorized_keys_local: [key]}]}`))(t)
	equal(t, text(t, r, "/a")+text(t, r, "/etc/systemd/system/a.service")+r.Users[0].SSHKeys[0], strings.Repeat("files/key", 3))
	equal(t, text(t, r, "/opt/plain"), "files/tree/plain")

	// A tree opens no file to those who cannot read the local one.
	for local, want := range map[os.FileMode]uint32{0o664: 0o644, 0o444: 0o644, 0o775: 0o755, 0o640: 0o640, 0o750: 0o750, 0o400: 0o600, 0o700: 0o700} {
		rig.Must(t, os.Chmod(dir+"/files/tree/plain", local))
		equal(t, *entry(t, get(load("storage: {trees: [{local: tree, path: /opt}]}"))(t), "/opt/plain").Mode, want)
	}

	for body, want := range map[string]string{
		"storage: {files: [{path: /a, contents: {local: ../secret}}]}":      "local",
		"storage: {files: [{path: /a, contents: {local: out}}]}":            "local",
		"storage: {files: [{path: /a, contents: {local: key, inline: a}}]}": "inline",
		"grub: {users: [{name: root}]}":                                     "grub",
	} {
		_, err := load(body)
		wantError(t, err, "0.yaml:3", want)
	}
}
