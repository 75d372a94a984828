package plan

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/policy"
)

// part is one path's, or one unit state's, share of a change.
type part struct {
	kind policy.Kind
	name string
	// was and is say whether the old and the new config declare it.
	was, is bool
	// effect is empty if nothing happens to it.
	effect  policy.Effect
	details []string
	// written is the item, if it is written.
	written *item
}

// diffPaths names the changes of files, directories, links and units.
func (d *differ) diffPaths() {
	parts := d.unitStateParts()
	for _, it := range d.order {
		if p, ok := d.partOf(it); ok {
			parts = append(parts, p)
		}
	}
	isUnit := func(p part) bool { return p.kind == policy.KindUnit }
	together := func(a, b part) bool { return a.name == b.name && isUnit(a) == isUnit(b) }
	slices.SortStableFunc(parts, func(a, b part) int { return strings.Compare(a.name, b.name) })
	var drift [][]part
	for len(parts) > 0 {
		n := 1
		for n < len(parts) && together(parts[0], parts[n]) {
			n++
		}
		if change, ok := changeOf(parts[:n]); ok && d.leaves(change) {
			drift = append(drift, parts[:n])
		} else if ok {
			d.changes = append(d.changes, change)
		}
		parts = parts[n:]
	}
	if len(drift) > 0 {
		d.leaveDrift(drift)
	}
}

func (d *differ) partOf(it *item) (part, bool) {
	p := part{was: it.had && !it.old.Parent, is: it.held && !it.claim.Parent}
	if !p.was && !p.is {
		return p, false
	}
	p.kind, p.name = d.subject(it, p.is)
	differs := d.differs(it)
	switch {
	case !d.writes(it):
		// A link that comes or goes unwritten is told by its unit's state.
		if (it.redeclared || p.was != p.is) && (it.entry != nil || !p.is && it.old.Unit == "") {
			p.effect = inertEffect(opOf(p.was, p.is))
		}
		return p, p.effect != "" || p.kind == policy.KindUnit
	case !differs:
		p.effect = policy.Update
	case !p.is && (it.want.Type == Absent || it.have.Type != Directory && d.original(it).Type == Absent):
		// The second is one that makes way for a parent of something else.
		p.effect = policy.Delete
	case !p.is:
		p.effect = policy.Restore
	case !it.redeclared:
		p.effect = policy.Repair
	case p.was || it.had:
		p.effect = policy.Update
	case it.have.Type == Absent:
		p.effect = policy.Create
	default:
		p.effect = policy.Replace
	}
	switch p.written = it; {
	case !differs:
		p.details = []string{"forced"}
	case p.kind == policy.KindUnit:
		p.details = []string{unitDetail(it, p.is)}
	default:
		p.details = d.details(it, p)
	}
	return p, true
}

// subject gives the kind and the name of the change that an item belongs to.
func (d *differ) subject(it *item, declared bool) (policy.Kind, string) {
	name, of, e := it.oldName(), it.old.Unit, it.entry
	if declared {
		name, of = cmp.Or(it.claim.Name, it.path), it.claim.Unit
	} else {
		e = d.oldEntry(it)
	}
	if of != "" {
		return policy.KindUnit, of
	}
	entryType := config.File
	if e != nil {
		entryType = e.Type
	}
	if entryType == config.Directory {
		return policy.KindDirectory, name
	}
	for _, file := range [...]string{name, it.path} {
		if of, role := unit.OfPath(file); role != unit.NoRole {
			return policy.KindUnit, of
		}
	}
	if entryType == config.Symlink || entryType == config.Hardlink {
		return policy.KindLink, name
	}
	return policy.KindFile, name
}

func (d *differ) details(it *item, p part) []string {
	have, want := it.have, it.want
	var details []string
	switch {
	case have.Type == Absent && p.effect == policy.Repair:
		return []string{"missing"}
	case have.Type == Absent || want.Type == Absent:
		return nil
	case want.Type == Hardlink:
		return []string{"hard link to " + want.Target}
	case have.Type != want.Type:
		return []string{fmt.Sprintf("type %s -> %s", have.Type, want.Type)}
	case want.Type == File && want.Content.Digest == "":
		details = append(details, "contents (not fetched)")
	case want.Type == File && !sameBody(have, want):
		details = append(details, "contents")
	case !sameBody(have, want):
		details = append(details, fmt.Sprintf("target %s -> %s", have.Target, want.Target))
	}
	if want.Type != Symlink && have.Mode != want.Mode {
		details = append(details, fmt.Sprintf("mode %04o -> %04o", have.Mode, want.Mode))
	}
	if !d.Facts.IgnoreOwners && (have.UID != want.UID || have.GID != want.GID) {
		details = append(details, fmt.Sprintf("owner %d:%d -> %d:%d", have.UID, have.GID, want.UID, want.GID))
	}
	switch {
	case len(details) > 0:
		return details
	case it.rewrite:
		return []string{"no longer a hard link"}
	}
	return []string{"extended attributes"}
}

func unitDetail(it *item, declared bool) string {
	_, role := unit.OfPath(cmp.Or(it.claim.Name, it.oldName()))
	isLink := role == unit.Dependency || declared && it.claim.Unit != "" || !declared && it.old.Unit != ""
	switch {
	case role == unit.DropIn:
		return "drop-in " + path.Base(it.path)
	case it.want.Target == "/dev/null":
		return "mask"
	case it.have.Target == "/dev/null" || isLink && it.have.Type == File:
		return "unmask"
	case !isLink:
		return "unit file"
	case it.want.Type == Absent:
		return "disable"
	}
	return "enable"
}

// unitStateParts gives a part for each unit whose enablement or unmasking is
// declared. It writes nothing, but an imagined host may have any state.
func (d *differ) unitStateParts() []part {
	declares := func(u *config.Unit) bool { return u != nil && (u.Enabled != nil || u.Unmask) }
	var parts []part
	add := func(name string, old, u *config.Unit) {
		p := part{kind: policy.KindUnit, name: name, was: declares(old), is: declares(u)}
		var details []string
		for _, state := range [...]struct {
			has     func(*config.Unit) bool
			on, off string
		}{{isEnabled, "enable", "disable"}, {isDisabled, "disable", "enable"}, {isUnmasked, "unmask", "mask"}} {
			if state.has(u) && !state.has(old) {
				details = append(details, state.on)
			} else if state.has(old) && !state.has(u) {
				details = append(details, state.off)
			}
		}
		switch {
		case len(details) == 0:
		case !d.Facts.Imagined:
			p.effect = inertEffect(opOf(p.was, p.is))
		case p.is:
			p.effect, p.details = policy.Create, details
		default:
			p.effect, p.details = policy.Delete, details
		}
		parts = append(parts, p)
	}
	for i, u := range d.To.Units {
		add(u.Name, findUnit(d.From, u.Name), &d.To.Units[i])
	}
	for i, u := range d.From.Units {
		if findUnit(d.To, u.Name) == nil {
			add(u.Name, &d.From.Units[i], nil)
		}
	}
	return parts
}

// changeOf joins the parts of one thing, and reports whether anything happens to it.
func changeOf(parts []part) (policy.Change, bool) {
	c := policy.Change{Kind: parts[0].kind, Name: parts[0].name}
	var was, is, moved bool
	var effects []policy.Effect
	for _, p := range parts {
		if was, is = was || p.was, is || p.is; p.is {
			c.Kind = p.kind
		}
		if p.written != nil {
			c.Paths = append(c.Paths, p.written.path)
		}
		for _, detail := range p.details {
			if !slices.Contains(c.Details, detail) {
				c.Details = append(c.Details, detail)
			}
		}
		if p.effect == policy.Adopt || p.effect == policy.Release {
			moved = true
		} else if p.effect != "" {
			effects = append(effects, p.effect)
		}
	}
	c.Op = opOf(was, is)
	other := func(e policy.Effect) bool { return e != effects[0] }
	switch {
	case len(effects) == 0:
		c.Effect = inertEffect(c.Op)
		return c, moved
	case c.Op == policy.Modify && (effects[0] != policy.Repair || slices.ContainsFunc(effects, other)):
		c.Effect = policy.Update
	case !slices.ContainsFunc(effects, other):
		c.Effect = effects[0]
	case c.Op == policy.Add:
		c.Effect = policy.Replace
	default:
		c.Effect = policy.Restore
	}
	return c, true
}

// leaveDrift takes the given changes out of the work, but for a directory that
// something else is to be written into.
func (d *differ) leaveDrift(drift [][]part) {
	for _, parts := range drift {
		for _, p := range parts {
			if p.written != nil {
				p.written.left = true
			}
		}
	}
	needed := map[string]bool{}
	need := func(file string) {
		for dir := parent(file); !needed[dir]; dir = parent(dir) {
			needed[dir] = true
		}
	}
	for _, op := range d.recordOps() {
		need(op.Path)
	}
	for _, it := range d.order {
		if !it.claim.Parent && it.want.Type != Absent && d.writes(it) {
			need(it.path)
		}
	}
	for _, it := range d.order {
		if it.have.Type != Directory && it.want.Type == Directory && (it.left || it.claim.Parent) {
			it.left = !needed[it.path]
		}
		if it.left {
			d.put(it, it.have)
		}
	}
	for _, parts := range drift {
		if slices.ContainsFunc(parts, func(p part) bool { return p.written != nil && !p.written.left }) {
			change, _ := changeOf(parts)
			d.changes = append(d.changes, change)
		}
	}
}
