package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
)

func storage(members string) string {
	return "{ignition: {version: 3.4.0}, storage: {" + members + "}}"
}

func TestExplainNamesEachValueThatAMergeOverrode(t *testing.T) {
	texts := []string{storage("directories: [{path: /a}]")}
	for _, mode := range []string{"0400", "0440", "0600", "0640", "0644"} {
		texts = append(texts, storage("files: [{path: /a, mode: "+mode+"}]"))
	}
	r := resolve(t, append(texts, storage("files: [{path: /a, user: {id: 5}}]"))...)
	got := map[string]string{}
	for _, o := range r.Explain("/a") {
		got[o.Field] = o.Value + " " + o.File
		for _, old := range o.Overrode {
			got[o.Field] += ", " + old.Value + " " + old.File
		}
	}
	equal(t, got, map[string]string{
		"type": "file 6.yaml, directory 0.yaml", "user": "5 6.yaml", "group": "as found, or else root ",
		"mode": "0644 5.yaml, 0640 4.yaml, 0600 3.yaml, 0440 2.yaml, 0400 1.yaml",
	})
}

func TestTheMergeOfValidFragmentsIsCheckedToo(t *testing.T) {
	_, err := tryResolve(t, config.LoadOptions{}, config.ResolveOptions{}, storage("links: [{path: /a, target: b}]"), storage("files: [{path: /a/b}]"))
	wantError(t, err, "1.yaml:1: storage.files[0]", "below a link")

	owned, hard := storage("links: [{path: /a, target: /b, user: {id: 5}}]"), storage("links: [{path: /a, target: /b, hard: true}]")
	equal(t, fmt.Sprint(resolve(t, owned, hard).Warnings), "[0.yaml:1: storage.links[0].user.id: user/group ignored for hard link]")
	equal(t, len(resolve(t, strings.Replace(owned, "user", "hard: true, user", 1), hard).Warnings), 1)
}

func TestAnUnusualModeInOctalCanBeRenderedAndReadAgain(t *testing.T) {
	checkRendering(t, merged(t, storage("files: [{path: /a, mode: 0620}, {path: /b, mode: 0764}]")))
}

// Version 5306b2e accepted each of these, and the digests are what it resolved them to.
func TestARenderThatAClusterHoldsKeepsItsMeaning(t *testing.T) {
	for members, digest := range map[string]string{
		`storage: {files: [{path: /a, overwrite: true}]}`:                   "05ff0ce9e16e89aa",
		`storage: {files: [{path: /a, mode: 400}]}`:                         "ceb3dce8bbbadb7a",
		`storage: {files: [{path: /a/b}], links: [{path: /a, target: c}]}`:  "ec5af68e349784af",
		`storage: {files: [{path: /a, contents: {source: 'data:text,a'}}]}`: "174368eb6f0afe4e",
		`storage: {filesystems: [{device: /a, format: xfss}]}`:              "58f554793d726df8",
		`systemd: {units: [{name: a.service, contents: "[Unit]\nA\n"}]}`:    "b13243344a832d1a",
		`passwd: {users: [{name: a, passwordHash: '${HASH}'}]}`:             "67d53861d1bffa82",
	} {
		const object = "{kind: MachineConfig, metadata: {name: %s}, spec: {config: {ignition: {version: 3.5.0}, %s}}}"
		r := resolve(t, fmt.Sprintf(object, "rendered-worker-0123456789abcdef", members))
		if !strings.HasPrefix(r.Digest(), digest) || len(r.Warnings) != 1 {
			t.Errorf("%s: got the digest %s and the warnings %v", members, r.Digest(), r.Warnings)
		}
		_, err := parse(config.LoadOptions{}, fmt.Sprintf(object, "50-worker", members))
		wantError(t, err, r.Warnings[0].Message)
	}
	_, err := parse(config.LoadOptions{}, "{kind: MachineConfig, metadata: {name: rendered-a-0123456789}, spec: {config: "+storage("files: [{path: a}]")+"}}")
	wantError(t, err, "begin with /")
}

const mirror = `variant: fcos
version: 1.5.0
boot_device: {mirror: {devices: [/dev/vda, /dev/vdb]}, luks: {tpm2: true}}
storage:
  disks: [{device: /dev/vda, partitions: [{label: var-1}, {label: root-1, size_mib: 9000}, {label: esp-1, size_mib: 256}]}]
  raid: [{name: md-boot, options: [--verbose]}]
  luks: [{name: root, clevis: {threshold: 1}}]
  filesystems: [{device: /dev/md/md-boot, path: /boot, with_mount_unit: true}]
`

func TestDeclaredPartitionsMergeWithThoseOfAMirror(t *testing.T) {
	const want = `"device":"/dev/vda","partitions":[{"label":"bios-1","sizeMiB":1,"typeGuid":"21686148-6449-6E6F-744E-656564454649"},` +
		`{"label":"esp-1","sizeMiB":256,"typeGuid":"C12A7328-F81F-11D2-BA4B-00A0C93EC93B"},{"label":"boot-1","sizeMiB":384},` +
		`{"label":"root-1","sizeMiB":9000},{"label":"var-1"}],"wipeTable":true`
	got := string(merged(t, mirror).JSON())
	for _, part := range []string{want, `"options":["--metadata=1.0","--verbose"]`, `"clevis":{"threshold":1,"tpm2":true}`, "boot.mount"} {
		if !strings.Contains(got, part) {
			t.Errorf("%s is not in %s", part, got)
		}
	}
}

func TestAHostKeepsTheFirstBootDigestsThatItRecordedForAMirror(t *testing.T) {
	// Version 5306b2e recorded these. In it, declared partitions replaced those of the mirror.
	recorded := map[string]string{
		"storage.disks":       "594d470bd65bbe3abb4e1637cce87613306e7d20c5d73e67067205d6d02de64d",
		"storage.filesystems": "8d032ba1d19d687733d5d9d59d0a10647f069e41ab7c3e3b2f942079c99077a0",
		"storage.luks":        "3aaead53274bd102c6d78128b656f8862f85b75d41e116707f59771a84f0f63d",
		"storage.raid":        "c95aedc9bd3dd2096c8b447173488139f4921cc75a1f1b60fef50dcfe305f362",
	}
	o := config.ResolveOptions{Previous: &config.Resolved{Frozen: recorded}, Refresh: true}
	equal(t, get(tryResolve(t, config.LoadOptions{}, o, mirror))(t).Frozen, recorded)
	if r := get(tryResolve(t, config.LoadOptions{}, o, strings.Replace(mirror, "9000", "9001", 1)))(t); r.Frozen["storage.disks"] == recorded["storage.disks"] {
		t.Error("a change of a partition is not seen")
	}
}
