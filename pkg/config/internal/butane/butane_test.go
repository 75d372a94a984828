package butane_test

import (
	"os"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/config/internal/butane"
	"github.com/mcagent/mcagent/pkg/internal/document"
	"github.com/mcagent/mcagent/test/rig"
)

// translate takes what is in a storage section. The tree "t" has a file and a link.
func translate(t *testing.T, storage string) (*document.Node, error) {
	t.Helper()
	dir := t.TempDir()
	rig.Must(t, os.Mkdir(dir+"/t", 0o700))
	rig.Must(t, os.WriteFile(dir+"/t/file", []byte("a"), 0o600))
	rig.Must(t, os.Chmod(dir+"/t/file", 0o644))
	rig.Must(t, os.Symlink("file", dir+"/t/link"))
	translator := butane.Translator{Report: new(document.Report), Parser: new(document.Parser), FilesDir: dir}
	docs, err := translator.Parser.Parse("a.bu", "{variant: fcos, version: 1.7.0, storage: {"+storage+"}}")
	rig.Must(t, err)
	translator.Translate(docs[0])
	if warnings := translator.Warnings(); len(warnings) > 0 {
		t.Errorf("%s: got the warnings %v", storage, warnings)
	}
	return docs[0], translator.Err()
}

func TestEntriesGiveATreeItsAttributes(t *testing.T) {
	const plain = "trees: [{local: t, path: /t}], "
	for _, c := range []struct{ storage, list, field, want string }{
		{plain, "files", "mode", "0644"},
		{plain + "files: [{path: /t/file, mode: 0600}]", "files", "mode", "0600"},
		{plain + "files: [{path: /t/file, contents: {compression: gzip}}]", "files", "contents.compression", "gzip"},
		{plain + "links: [{path: /t/link, overwrite: true}]", "links", "target", "file"},
		{"trees: [{local: t, path: /t, file_mode: 0400}]", "files", "mode", "0400"},
		{"trees: [{local: t, path: /t, dir_mode: 0750}]", "directories", "mode", "0750"},
		{"trees: [{local: t, path: /t, user: {name: a}}]", "directories", "mode", "0755"},
		{"trees: [{local: t, path: /t, user: {name: a}}]", "links", "user.name", "a"},
		{"trees: [{local: t, path: /t, user: {name: a}}], files: [{path: /t/file, mode: 0600}]", "files", "user.name", ""},
		{"trees: [{local: t, path: /t, group: {id: 5}}], links: [{path: /t/link}]", "links", "group.id", ""},
	} {
		doc, err := translate(t, c.storage)
		entries := doc.Get("storage", c.list).Items()
		if err != nil || len(entries) != 1 || entries[0].Get(strings.Split(c.field, ".")...).Str() != c.want {
			t.Errorf("%s: got %s and %v, want the %s %s", c.storage, doc.JSON(), err, c.field, c.want)
		}
	}
	for entry, want := range map[string]string{
		"files: [{path: /t/file, contents: {inline: b}}]": "declares too",
		"links: [{path: /t/link, target: b}]":             "declares too",
		"directories: [{path: /t/file}]":                  "declares too",
		"links: [{path: /other}]":                         "target is missing",
	} {
		if _, err := translate(t, plain+entry); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got the error %v, want %q", entry, err, want)
		}
	}
}

// A host that was provisioned from the same config has Butane's own units, and any other text would reboot it.
func TestMountUnits(t *testing.T) {
	const (
		tang, custom = "tang: [{url: 'http://a', thumbprint: a}]", "custom: {pin: sss, config: a, needs_network: true}"
		mount, swap  = "format: xfs, path: /var/my-data", "format: swap"
	)
	for _, c := range []struct{ clevis, filesystem, name, end string }{
		{"tpm2: true", mount, `var-my\x2ddata.mount`, "Type=xfs\n\n[Install]\nRequiredBy=local-fs.target"},
		{custom, mount, `var-my\x2ddata.mount`, "Type=xfs\n\n[Install]\nRequiredBy=local-fs.target"},
		{tang, mount + ", mount_options: [ro]", `var-my\x2ddata.mount`, "Options=ro,_netdev\n\n[Install]\nRequiredBy=remote-fs.target"},
		{tang, swap, "dev-mapper-a.swap", "What=/dev/mapper/a\nOptions=_netdev\n\n[Install]\nRequiredBy=swap.target"},
	} {
		doc, err := translate(t, "luks: [{name: a, device: /a, clevis: {"+c.clevis+"}}], filesystems: [{device: /dev/mapper/a, with_mount_unit: true, "+c.filesystem+"}]")
		rig.Must(t, err)
		unit := doc.Get("systemd", "units").Items()[0]
		if unit.Get("name").Text != c.name || !unit.Get("enabled").True() || !strings.HasSuffix(unit.Get("contents").Text, c.end) {
			t.Errorf("%s with %s: got %s", c.filesystem, c.clevis, unit.JSON())
		}
	}
}

func TestKeysWithAnAbbreviation(t *testing.T) {
	doc, err := translate(t, "disks: [{device: /a, partitions: [{label: a, size_mib: 1, start_mib: 2, type_guid: ''}]}]")
	rig.Must(t, err)
	if got := string(doc.Get("storage", "disks").JSON()); !strings.Contains(got, `"sizeMiB":1,"startMiB":2,"typeGuid":""`) {
		t.Errorf("got %s", got)
	}
}
