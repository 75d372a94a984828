package plan

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/mcagent/mcagent/pkg/config"
)

const selinuxLabel = "security.selinux"

// item is one real path that we own, owned, or have to write.
type item struct {
	path       string
	have, want Node
	// old is the ledger's claim if had is set, and claim the next one if held is.
	old, claim Claim
	had, held  bool
	// vendor is set while want is what the OSTree image has.
	vendor bool
	// entry is what the config declares here, if anything.
	entry *config.Entry
	// redeclared is set if the old config wanted something else here.
	redeclared bool
	// rewrite is set for a difference that comparing have and want does not show.
	rewrite bool
	// left is set for drift that is to stay.
	left bool
}

// item gives the item at a real path. A new one wants what the host has.
func (d *differ) item(file string) *item {
	it := d.items[file]
	if it == nil {
		it = d.newItem(file)
		it.want = it.have
		it.vendor = d.ostree && within(file, "/etc") && d.sameExactly(it.have, d.vendorNode(file))
	}
	return it
}

func (d *differ) newItem(file string) *item {
	it := &item{path: file, have: d.host.inspect(file)}
	d.items[file], d.order = it, append(d.order, it)
	return it
}

func (d *differ) put(it *item, node Node) {
	it.want, it.vendor = node, false
	d.after.set(it.path, node)
}

// hold claims an item. What it wants by now is its original.
func (it *item) hold() {
	it.held, it.claim = true, Claim{Vendor: it.vendor}
	if !it.vendor {
		it.claim.Original = it.want
		it.claim.Original.Device, it.claim.Original.Inode = 0, 0
	}
}

// lift takes all that we own off the view of the host as it will be.
func (d *differ) lift() {
	claims := d.Facts.Ledger.Paths
	for _, file := range sortedKeys(claims) {
		it := d.newItem(file)
		it.had, it.old = true, claims[file]
		d.put(it, d.original(it))
		it.vendor = it.old.Vendor
	}
}

// original gives what comes back at a claimed path.
func (d *differ) original(it *item) Node {
	first := it.old.Original
	if it.old.Vendor {
		first = d.vendorNode(it.path)
	}
	switch {
	case it.have.Type == Special:
		return it.have
	case !it.old.Shared:
		return first
	case it.have.Type != File:
		if first.Type == File {
			return it.have
		}
	case first.Type == File:
		first.Content = it.have.Content
	case it.have.Content.Size > 0:
		// Someone wrote to the empty file that we made, so it is theirs now.
		return it.have
	}
	return first
}

// vendorNode gives what the booted OSTree image has for a path in /etc.
func (d *differ) vendorNode(file string) Node {
	node := d.host.inspect("/usr" + file)
	node.Xattrs = withoutLabel(node.Xattrs)
	return node
}

func withoutLabel(xattrs map[string][]byte) map[string][]byte {
	if _, ok := xattrs[selinuxLabel]; ok {
		xattrs = maps.Clone(xattrs)
		delete(xattrs, selinuxLabel)
	}
	return xattrs
}

// same compares all that a config can declare. Unfetched contents equal nothing.
func (d *differ) same(a, b Node) bool {
	switch {
	case a.Type != b.Type:
		return false
	case a.Type == Absent:
		return true
	case !d.Facts.IgnoreOwners && (a.UID != b.UID || a.GID != b.GID):
		return false
	}
	return sameBody(a, b) && (a.Type == Symlink || a.Mode == b.Mode)
}

// sameBody leaves out the mode and the owner.
func sameBody(a, b Node) bool {
	switch {
	case a.Type != b.Type:
		return false
	case a.Type == File:
		return a.Content.Digest == b.Content.Digest && a.Content.Digest != ""
	case a.Type == Symlink || a.Type == Hardlink:
		return a.Target == b.Target
	}
	return true
}

// sameExactly adds the extended attributes, but for the label, which is the SELinux policy's to say.
func (d *differ) sameExactly(a, b Node) bool {
	return d.same(a, b) && maps.EqualFunc(withoutLabel(a.Xattrs), withoutLabel(b.Xattrs), bytes.Equal)
}

// differs reports whether the host has to change at an item.
func (d *differ) differs(it *item) bool {
	switch {
	case it.left:
		return false
	case it.rewrite:
		return true
	case it.want.Type == Hardlink:
		target := d.items[it.want.Target]
		return !d.linked(it, it.want.Target) || target != nil && d.writes(target)
	case !it.held:
		return !d.sameExactly(it.have, it.want)
	}
	return !d.same(it.have, it.want)
}

func (d *differ) writes(it *item) bool {
	return d.differs(it) || d.Force && it.held && !it.claim.Parent && it.want.Type != Absent
}

// linked reports whether the host has one file at an item and at a real path.
func (d *differ) linked(it *item, target string) bool {
	other := d.host.stat(target)
	return it.have.Type == File && other.Type == File && it.have.Device == other.Device && it.have.Inode == other.Inode
}

// layParents makes the directories that hold what will be there.
func (d *differ) layParents() error {
	var unclaimed, restored []*item
	for _, it := range d.order {
		switch {
		case it.want.Type == Absent:
		case it.held:
			if err := d.needParent(it.path, true); err != nil {
				return err
			}
		case it.had:
			restored = append(restored, it)
		default:
			unclaimed = append(unclaimed, it)
		}
	}
	for _, file := range sortedKeys(d.sheets) {
		if s := d.sheets[file]; s.holdsOurs || len(s.edits()) > 0 && d.after.at(file).Type != Absent {
			if err := d.needParent(file, true); err != nil {
				return err
			}
		}
	}
	for _, it := range unclaimed {
		if err := d.needParent(it.path, false); err != nil {
			return err
		}
	}
	for _, it := range restored {
		if err := d.needParent(it.path, false); err != nil {
			d.warn("%s is not restored: its directory is gone", it.path)
			d.put(it, it.have)
		}
	}
	return nil
}

// needParent makes the parents of a real path, and with claim set, holds those it makes.
func (d *differ) needParent(file string, claim bool) error {
	var missing []string
	for dir := parent(file); !d.parents[dir]; dir = parent(dir) {
		node, it := d.after.at(dir), d.items[dir]
		switch {
		case node.Type == Directory:
		case it != nil && it.entry != nil:
			return &UnreconcilableError{Field: file, Reason: fmt.Sprintf("the config also declares %s, and not as a directory", dir)}
		case node.Type != Absent:
			return fmt.Errorf("cannot make %s: %s is %s, not a directory", file, dir, describe(node.Type))
		}
		missing = append(missing, dir)
	}
	for _, dir := range missing {
		d.parents[dir] = true
		if d.after.at(dir).Type == Directory {
			continue
		}
		it := d.item(dir)
		if claim {
			it.held, it.claim = true, Claim{Parent: true}
		}
		d.put(it, d.parentNode(it))
	}
	return nil
}

func (d *differ) parentNode(it *item) Node {
	plain := Node{Type: Directory, Mode: 0o755}
	node, private := d.keyDirs[it.path]
	if !private {
		node = plain
	} else if it.old.Parent && d.same(it.have, plain) && !d.holdsForeign(it.path) {
		// We made it for some other file, and now the user's keys come.
		return node
	}
	// A mode that guards someone else's files is not loosened.
	if it.have.Type == Directory && (it.old.Parent || d.holdsForeign(it.path)) {
		return it.have
	}
	return node
}

// holdsForeign reports whether a directory of the host has anything that was not ours.
func (d *differ) holdsForeign(dir string) bool {
	return slices.ContainsFunc(d.host.list(dir), func(name string) bool {
		it := d.items[child(dir, name)]
		return it == nil || !it.had || it.have.Type == Directory && d.holdsForeign(it.path)
	})
}

// clearDirectories keeps each directory that should go but will not be empty.
func (d *differ) clearDirectories() error {
	for _, it := range slices.Backward(d.order) {
		if it.have.Type != Directory || it.want.Type == Directory {
			continue
		}
		names := d.after.names(it.path)
		switch {
		case len(names) == 0:
		case it.want.Type == Absent && !it.held:
			d.put(it, it.have)
		default:
			return fmt.Errorf("cannot replace the directory %s: it holds %q, which is not ours", it.path, names[0])
		}
	}
	return nil
}

// pathOps gives the writes, and fills in the ledger's paths.
func (d *differ) pathOps() []PathOp {
	var ops []PathOp
	for _, it := range d.order {
		if it.held {
			if d.ledger.Paths == nil {
				d.ledger.Paths = make(map[string]Claim, len(d.order))
			}
			d.ledger.Paths[it.path] = it.claim
		}
		if !d.writes(it) {
			continue
		}
		if ops == nil {
			ops = make([]PathOp, 0, len(d.order)/8)
		}
		op := PathOp{Path: it.path, Before: it.have, After: it.want}
		op.After.Device, op.After.Inode = 0, 0
		if target := d.oldLinkTarget(it); target != "" {
			op.Before.Type, op.Before.Target = Hardlink, target
		}
		ops = append(ops, op)
	}
	return ops
}

// oldLinkTarget gives the real path that an item shares as a hard link of the old config, or "".
func (d *differ) oldLinkTarget(it *item) string {
	if e := d.oldEntry(it); e != nil && e.Type == config.Hardlink {
		if target := realParent(d.before, rootOfLinks(d.From, e)); d.linked(it, target) {
			return target
		}
	}
	return ""
}

func (d *differ) oldEntry(it *item) *config.Entry {
	if !it.had || it.old.Parent || it.old.Unit != "" {
		return nil
	}
	return findEntry(d.From, it.oldName())
}

func (it *item) oldName() string {
	if it.old.Name != "" {
		return it.old.Name
	}
	return it.path
}

func describe(t NodeType) string {
	switch t {
	case File:
		return "a regular file"
	case Directory:
		return "a directory"
	case Symlink:
		return "a symbolic link"
	case Hardlink:
		return "a hard link"
	case Special:
		return "a device, socket or pipe"
	default:
		return "missing"
	}
}
