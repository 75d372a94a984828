package plan

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"path"
	"reflect"
	"slices"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/symlink"
)

// layEntries lays the config's files, directories and links over the view.
func (d *differ) layEntries(places []string, a *accounts) error {
	items := make([]*item, 0, len(places))
	bases := make([]Node, 0, len(places))
	for i, file := range places {
		e, it := &d.To.Entries[i], d.item(file)
		if it.entry != nil {
			if !sameEntry(it.entry, e) {
				return &UnreconcilableError{Field: e.Path, Reason: "it is the same path as " + it.entry.Path + ", which is declared otherwise"}
			}
			continue
		}
		items, bases = append(items, it), append(bases, it.want)
		if err := d.layEntry(it, e); err != nil {
			return err
		}
	}
	// Owners come second, since a declared file may be what adds their accounts.
	now, then := a.newIDs(), newIDs(d, d.before)
	for i, it := range items {
		if it.entry.Type == config.Hardlink {
			continue
		}
		node, err := now.own(it.want, it.entry)
		if err != nil {
			return err
		}
		d.put(it, node)
		it.redeclared = d.redeclared(it, bases[i], then)
		// A file of its own must not stay one with the file that it was linked to.
		it.rewrite = it.old.Linked && d.oldLinkTarget(it) != ""
	}
	for _, it := range items {
		if it.entry.Type == config.Hardlink {
			if err := d.layHardlink(it); err != nil {
				return err
			}
		}
	}
	return nil
}

func sameEntry(a, b *config.Entry) bool {
	other := *b
	other.Path = a.Path
	return reflect.DeepEqual(*a, other)
}

func (d *differ) layEntry(it *item, e *config.Entry) error {
	base := it.want
	if err := d.checkReplaceable(it, e); err != nil {
		return err
	}
	node, err := d.nodeOf(e, base)
	if err != nil {
		return err
	}
	if e.NoOverwrite && !it.had && base.Type != Absent && e.Type != config.Hardlink && !sameBody(base, node) &&
		(e.Type != config.File || e.Content != nil || base.Type != File) {
		return errNoOverwrite(e, base)
	}
	it.hold()
	if it.entry = e; e.Path != it.path {
		it.claim.Name = e.Path
	}
	if e.Type == config.File && e.Content == nil && len(e.Append) == 0 {
		it.claim.Shared = true
		it.claim.Original.Content = config.Content{}
	}
	d.put(it, node)
	return nil
}

func errNoOverwrite(e *config.Entry, found Node) error {
	return fmt.Errorf("cannot write %s: %s that differs is there already, and overwrite is false", e.Path, describe(found.Type))
}

// checkReplaceable refuses to replace what could not be saved, or would be hidden.
func (d *differ) checkReplaceable(it *item, e *config.Entry) error {
	if it.have.Type == Special {
		return fmt.Errorf("cannot replace %s: it is %s", e.Path, describe(Special))
	}
	if it.had || it.want.Type != Symlink || d.planted(it.path, it.want) {
		return nil
	}
	switch target := d.before.Real(it.path); {
	case e.Type == config.File && e.Content == nil && d.host.stat(target).Type == File:
		return fmt.Errorf("cannot keep the contents of %s: it is a link to %s; declare that path, or give contents", e.Path, target)
	case e.Type == config.Directory && len(d.host.list(target)) > 0:
		return fmt.Errorf("cannot replace %s with a directory: it is a link to %s, whose files would be hidden; declare that path", e.Path, target)
	}
	return nil
}

// nodeOf gives what an entry makes of the node that was there first, but for the owner.
func (d *differ) nodeOf(e *config.Entry, base Node) (Node, error) {
	var node Node
	switch e.Type {
	case config.Absent:
		return Node{}, nil
	case config.Symlink:
		return Node{Type: Symlink, Target: e.Target, Mode: 0o777}, nil
	case config.Hardlink:
		return Node{Type: Hardlink}, nil
	case config.Directory:
		if node = (Node{Type: Directory, Mode: 0o755}); base.Type == Directory {
			node = base
		}
	case config.File:
		if node = (Node{Type: File, Mode: 0o644}); e.Content == nil && base.Type == File {
			node = base
		}
		var err error
		if node.Content, err = d.contentOf(e, node.Content); err != nil {
			return Node{}, fmt.Errorf("cannot append to %s: %w", e.Path, err)
		}
	default:
		return Node{}, &UnreconcilableError{Field: e.Path, Reason: fmt.Sprintf("its type, %q, is not known", e.Type)}
	}
	if e.Mode != nil {
		node.Mode = *e.Mode
	}
	return node, nil
}

// contentOf gives a file's whole contents. First is what it had, if it keeps that.
func (d *differ) contentOf(e *config.Entry, first config.Content) (config.Content, error) {
	if e.Content != nil {
		first = *e.Content
	} else if first.Size == 0 {
		first = d.made.Add(nil)
	}
	if len(e.Append) == 0 {
		return first, nil
	}
	parts := append([]config.Content{first}, e.Append...)
	if slices.ContainsFunc(parts, func(c config.Content) bool { return c.Digest == "" }) {
		return config.Content{}, nil
	}
	if e.Content == nil && first.Size > 0 {
		var err error
		if parts, err = d.withoutPresent(parts); err != nil {
			return config.Content{}, err
		}
	}
	return d.joined.add(parts)
}

// withoutPresent leaves out the later parts that the first already has.
func (d *differ) withoutPresent(parts []config.Content) ([]config.Content, error) {
	texts := make([][]byte, len(parts))
	for i, part := range parts {
		var err error
		if texts[i], err = d.read(part); err != nil {
			return nil, err
		}
	}
	kept := parts[:1]
	if !hasFragment(texts[0], bytes.Join(texts[1:], nil)) {
		for i, part := range parts[1:] {
			if !hasFragment(texts[0], texts[i+1]) {
				kept = append(kept, part)
			}
		}
	}
	return kept, nil
}

// hasFragment reports whether text has a fragment as whole lines, so that
// "#a=1" does not pass for "a=1". At the very end, where an append to an
// unfinished line leaves it, only a single whole line has to begin one.
func hasFragment(text, fragment []byte) bool {
	line, rest, ended := bytes.Cut(fragment, []byte("\n"))
	if len(fragment) == 0 || bytes.HasSuffix(text, fragment) && (!ended || len(rest) > 0) {
		return true
	}
	if len(line) > 0 {
		fragment = slices.Concat([]byte("\n"), fragment)
	}
	if fragment[len(fragment)-1] != '\n' {
		fragment = slices.Concat(fragment, []byte("\n"))
	}
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = slices.Concat(text, []byte("\n"))
	}
	return bytes.HasPrefix(text, fragment[1:]) && len(fragment) > 1 || bytes.Contains(text, fragment)
}

func (d *differ) read(c config.Content) ([]byte, error) {
	if c.Size > maxRead {
		return nil, fmt.Errorf("it is larger than %d MiB", maxRead>>20)
	}
	r, err := d.after.blobs.Open(c.Digest)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

// redeclared reports whether the old config made something else of the same original.
func (d *differ) redeclared(it *item, base Node, then *ids) bool {
	old := d.oldEntry(it)
	if old == nil {
		return true
	}
	node, err := d.nodeOf(old, base)
	if err == nil {
		node, err = then.own(node, old)
	}
	return err != nil || !d.same(node, it.want) || node.UID != it.want.UID || node.GID != it.want.GID
}

func (d *differ) layHardlink(it *item) error {
	e, target := it.entry, it.path
	for n, at := 0, it; at != nil && at.entry != nil && at.entry.Type == config.Hardlink; n, at = n+1, d.items[target] {
		if n == symlink.MaxLinks {
			return &UnreconcilableError{Field: e.Path, Reason: "it is a hard link to itself"}
		}
		name := path.Clean("/" + at.entry.Target)
		dir, err := d.follow(parent(name))
		if err != nil {
			return fmt.Errorf("cannot link %s: %w", e.Path, err)
		}
		target = child(dir, path.Base(name))
	}
	if state, _ := d.wayToState(); within(target, state) {
		return &UnreconcilableError{Field: e.Path, Reason: "its target is in mcagent's state directory, " + stateDir}
	}
	shared := d.item(target)
	if shared.want.Type == Absent && shared.entry == nil && d.Facts.Imagined {
		d.put(shared, Node{Type: File, Mode: 0o644, Content: d.made.Add(nil)})
	}
	if shared.want.Type != File {
		return fmt.Errorf("cannot link %s: its target, %s, is %s", e.Path, e.Target, describe(shared.want.Type))
	}
	linked := d.linked(it, target)
	if e.NoOverwrite && !it.had && it.have.Type != Absent && !linked {
		return errNoOverwrite(e, it.have)
	}
	node := shared.want
	node.Type, node.Target = Hardlink, target
	d.put(it, node)
	it.claim.Linked = it.old.Linked || d.differs(it)
	old := d.oldEntry(it)
	it.redeclared = old == nil || old.Type != config.Hardlink || realParent(d.before, rootOfLinks(d.From, old)) != target ||
		d.writes(shared) && (shared.redeclared || !shared.held)
	return nil
}

// ids looks up the owners that entries name.
type ids struct {
	d             *differ
	users, groups func(name string) (int, bool)
}

func newIDs(d *differ, v *view) *ids {
	return &ids{d: d, users: idsIn(v, passwdFile), groups: idsIn(v, groupFile)}
}

// own gives a node with the owner that its entry declares.
func (x *ids) own(node Node, e *config.Entry) (Node, error) {
	if node.Type == Absent {
		return node, nil
	}
	var errUser, errGroup error
	node.UID, errUser = x.lookup(e.User, node.UID, x.users, "user")
	node.GID, errGroup = x.lookup(e.Group, node.GID, x.groups, "group")
	if err := cmp.Or(errUser, errGroup); err != nil {
		return Node{}, fmt.Errorf("cannot set the owner of %s: %w", e.Path, err)
	}
	return node, nil
}

func (x *ids) lookup(o config.Owner, fallback int, find func(string) (int, bool), kind string) (int, error) {
	switch {
	case o.ID != nil:
		return *o.ID, nil
	case o.Name == "":
		return fallback, nil
	case o.Name == "root":
		return 0, nil
	}
	if id, ok := find(o.Name); ok {
		return id, nil
	}
	if x.d.Facts.Imagined {
		return imaginedID(o.Name), nil
	}
	return 0, fmt.Errorf("the host has no %s %q, and the config declares none", kind, o.Name)
}
