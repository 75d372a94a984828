package butane

import (
	"fmt"
	"slices"

	"github.com/mcagent/mcagent/pkg/config/internal/ignition"
	"github.com/mcagent/mcagent/pkg/internal/document"
)

// translateBootDevice spells boot_device out as the disks, arrays and volumes that
// it stands for. Like all of those, they are recorded and not made.
func (t *Translator) translateBootDevice(doc *document.Node) {
	n := doc.Take("bootDevice")
	luks, disks := n.Get("luks"), n.Get("mirror", "devices").Strings()
	if luks.Empty() && len(disks) == 0 {
		return
	}
	b := storageBuilder{n, doc.Ensure(document.Map, "storage")}
	root := "/dev/disk/by-partlabel/root"
	if len(disks) > 0 {
		if layout := n.Get("layout"); len(disks) < 2 {
			t.Errorf(n.Get("mirror"), "a mirror needs two devices or more")
		} else if !layout.Empty() && layout.Text != "x86_64" {
			t.Errorf(layout, "not supported with a mirror: declare the disks and arrays under storage")
		}
		b.mirror(disks)
		root = "/dev/md/md-root"
	}
	if !luks.Empty() {
		volume := []*document.Node{b.text("name", "root"), b.text("label", "luks-root"), b.yes("wipeVolume"), luks.Take("discard"), luks.Take("cex")}
		if device := luks.Take("device"); device != nil {
			root = device.Text
		}
		if volume = append(volume, b.text("device", root)); !luks.Empty() {
			volume = append(volume, luks.As("clevis"))
		}
		b.add("luks", volume...)
		root = "/dev/mapper/root"
	}
	b.filesystem(root, "xfs", "root")
}

// storageBuilder adds to a storage section, in the name of the node at.
type storageBuilder struct{ at, storage *document.Node }

func (b storageBuilder) text(key, text string) *document.Node {
	return b.at.Derive(document.String, key, text)
}
func (b storageBuilder) yes(key string) *document.Node {
	return b.at.Derive(document.Bool, key, "true")
}

// add appends an entry to a list. One that is declared with the same first field
// is merged over it, so that declared partitions join those of a mirror by label.
func (b storageBuilder) add(list string, fields ...*document.Node) {
	entries, entry, key := b.storage.Ensure(document.List, list), b.at.Derive(document.Map, "", "", fields...), fields[0]
	if i := slices.IndexFunc(entries.Kids, func(n *document.Node) bool { return n.Get(key.Key).Str() == key.Text }); i >= 0 {
		entries.Kids[i] = ignition.MergeEntry(list, entry, entries.Kids[i])
	} else {
		entries.Kids = append(entries.Kids, entry)
	}
}

func (b storageBuilder) filesystem(device, format, label string) {
	b.add("filesystems", b.text("device", device), b.text("format", format), b.text("label", label), b.yes("wipeFilesystem"))
}

func (b storageBuilder) mirror(disks []string) {
	members := map[string][]*document.Node{}
	for i, disk := range disks {
		partitions := b.at.Derive(document.List, "partitions", "")
		for _, p := range []struct{ name, size, guid string }{
			{"bios", "1", "21686148-6449-6E6F-744E-656564454649"},
			{"esp", "127", "C12A7328-F81F-11D2-BA4B-00A0C93EC93B"},
			{"boot", "384", ""},
			{"root", "0", ""},
		} {
			label := fmt.Sprint(p.name, "-", i+1)
			partition := b.at.Derive(document.Map, "", "", b.text("label", label), b.at.Derive(document.Number, "sizeMiB", p.size))
			if p.guid != "" {
				partition.Put(b.text("typeGuid", p.guid))
			}
			partitions.Kids = append(partitions.Kids, partition)
			members[p.name] = append(members[p.name], b.text("", "/dev/disk/by-partlabel/"+label))
		}
		b.add("disks", b.text("device", disk), b.yes("wipeTable"), partitions)
		b.filesystem(members["esp"][i].Text, "vfat", fmt.Sprint("esp-", i+1))
	}
	array := func(name string, more ...*document.Node) {
		fields := []*document.Node{b.text("name", "md-"+name), b.text("level", "raid1"), b.at.Derive(document.List, "devices", "", members[name]...)}
		b.add("raid", append(fields, more...)...)
	}
	// With its metadata at the end, a boot loader can read either half.
	array("boot", b.at.Derive(document.List, "options", "", b.text("", "--metadata=1.0")))
	array("root")
	b.filesystem("/dev/md/md-boot", "ext4", "boot")
}
