package plan

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/unit"
)

func isEnabled(u *config.Unit) bool  { return u != nil && u.Enabled != nil && *u.Enabled }
func isDisabled(u *config.Unit) bool { return u != nil && u.Enabled != nil && !*u.Enabled }
func isUnmasked(u *config.Unit) bool { return u != nil && u.Unmask }

// layUnits unmasks, disables and enables, as systemctl would on the view. A
// path that the config declares itself is left as declared.
func (d *differ) layUnits() error {
	for i := range d.To.Units {
		if u := &d.To.Units[i]; u.Unmask && d.masked(u.Name) {
			if err := d.dropLink(u.Name, unit.ConfigDir+"/"+u.Name, !isUnmasked(findUnit(d.From, u.Name))); err != nil {
				return err
			}
		}
	}
	// A catalog's files must not change under it, so all is asked before anything is laid.
	catalog := unit.NewCatalog(d.after)
	drops, adds := make([][]string, len(d.To.Units)), make([][]unit.Link, len(d.To.Units))
	for i := range d.To.Units {
		switch u := &d.To.Units[i]; {
		case isDisabled(u):
			drops[i] = catalog.Disable(u.Name, func(also string) bool { return isEnabled(findUnit(d.To, also)) })
		case isEnabled(u):
			adds[i] = d.enablingLinks(catalog, u.Name)
		}
	}
	for i, u := range d.To.Units {
		for _, link := range drops[i] {
			if err := d.dropLink(u.Name, link, !isDisabled(findUnit(d.From, u.Name))); err != nil {
				return err
			}
		}
	}
	old := unit.NewCatalog(d.before)
	for i, u := range d.To.Units {
		for _, link := range adds[i] {
			if err := d.addLink(u.Name, link, old); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *differ) masked(name string) bool {
	file := unit.ConfigDir + "/" + name
	node := d.after.Lstat(file)
	return node.Type == File && node.Content.Size == 0 || node.Type == Symlink && d.after.Real(file) == "/dev/null"
}

func (d *differ) enablingLinks(catalog *unit.Catalog, name string) []unit.Link {
	links, err := catalog.Enable(name, func(also string) bool { return isDisabled(findUnit(d.To, also)) })
	if err != nil && (!d.Facts.Imagined || !errors.Is(err, unit.ErrNotInstalled)) {
		how := "not"
		if len(links) > 0 {
			how = "only partly"
		}
		d.warn("unit %s is %s enabled: %v", name, how, err)
	}
	return links
}

// linkItem gives the item at a link's path, or nil if an entry has it.
func (d *differ) linkItem(name, link string) (*item, error) {
	dir, err := d.follow(parent(link))
	if err != nil {
		return nil, fmt.Errorf("cannot change unit %s: %w", name, err)
	}
	if it := d.item(child(dir, path.Base(link))); it.entry == nil {
		return it, nil
	}
	return nil, nil
}

func (d *differ) dropLink(name, link string, redeclared bool) error {
	it, err := d.linkItem(name, link)
	if it == nil || it.held {
		return err
	}
	it.hold()
	it.claim.Unit, it.redeclared = name, redeclared
	d.put(it, Node{})
	return nil
}

func (d *differ) addLink(name string, link unit.Link, old *unit.Catalog) error {
	it, err := d.linkItem(name, link.Path)
	if it == nil {
		return err
	}
	_, role := unit.OfPath(link.Path)
	node := Node{Type: Symlink, Target: link.Target, Mode: 0o777}
	switch base := it.want; {
	case base.Type == Absent && d.serves(it.path, it.have, link.Target) && it.have.Target == link.Target:
		node = it.have
	case base.Type == Absent:
	case d.serves(it.path, base, link.Target):
		node = base
	case base.Type != Symlink || role != unit.Dependency && d.after.Exists(it.path) || it.held:
		return fmt.Errorf("cannot enable %s: %s is taken by another unit; disable that one", name, link.Path)
	}
	if it.held && it.want.Type != Absent {
		return nil
	}
	if !it.held {
		it.hold()
	}
	it.claim.Unit = name
	d.put(it, node)
	if it.redeclared = !isEnabled(findUnit(d.From, name)); !it.redeclared && d.differs(it) {
		// The link is drift only if the unit's files, as they are, ask for it too.
		links, _ := old.Enable(name, func(also string) bool { return isDisabled(findUnit(d.From, also)) })
		it.redeclared = !slices.Contains(links, link)
	}
	return nil
}

// serves reports whether a link is as good as one to target. Like systemctl, it
// takes a link to the same name in another of systemd's directories.
func (d *differ) serves(link string, node Node, target string) bool {
	if node.Type != Symlink {
		return false
	}
	text := node.Target
	if !path.IsAbs(text) {
		text = path.Join(parent(link), text)
	}
	name, role := unit.OfPath(text)
	return role == unit.Fragment && name == path.Base(target) || d.after.Real(text) == d.after.Real(target)
}
