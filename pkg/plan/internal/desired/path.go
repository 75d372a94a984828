package desired

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

const selinuxLabel = "security.selinux"

// Path is one real path that we own, owned, or have to write.
type Path struct {
	Real       string
	Have, Want model.Node
	// OldClaim is the ledger's claim if WasOwned is set, and Claim the next one if Owned is.
	OldClaim, Claim model.Claim
	WasOwned, Owned bool
	// Entry is what the config declares here, if anything.
	Entry *config.Entry
	// Redeclared is set if the old config wanted something else here. Without
	// it, a difference from the host is drift.
	Redeclared bool
	// Unlink is set for a file that must cease to be a hard link, which
	// comparing Have and Want does not show.
	Unlink bool
	// Left is set for drift that is to stay.
	Left bool
	// vendor is set while Want is what the OSTree image has.
	vendor bool
}

// Lookup gives the state of a real path, or nil if nothing has needed it.
func (s *State) Lookup(file string) *Path { return s.byPath[file] }

// Path gives the state of a real path. A new one wants what the host has.
func (s *State) Path(file string) *Path {
	p := s.byPath[file]
	if p == nil {
		p = s.newPath(file)
		p.Want = p.Have
		p.vendor = s.ostree && hostview.Within(file, "/etc") && s.sameExactly(p.Have, s.vendorNode(file))
	}
	return p
}

func (s *State) newPath(file string) *Path {
	p := &Path{Real: file, Have: s.Host.Inspect(file)}
	s.byPath[file], s.Paths = p, append(s.Paths, p)
	return p
}

// Set says what a path should hold, and shows it in the After view.
func (s *State) Set(p *Path, node model.Node) {
	p.Want, p.vendor = node, false
	s.After.Set(p.Real, node)
}

// claim makes a path ours. What it wants at this moment is saved as its original.
func (p *Path) claim() {
	p.Owned, p.Claim = true, model.Claim{Vendor: p.vendor}
	if !p.vendor {
		p.Claim.Original = p.Want
		p.Claim.Original.Device, p.Claim.Original.Inode = 0, 0
	}
}

// RestoreOriginals makes each path that we own want what was there first.
func (s *State) RestoreOriginals() {
	claims := s.Facts.Ledger.Paths
	for _, file := range slices.Sorted(maps.Keys(claims)) {
		p := s.newPath(file)
		p.WasOwned, p.OldClaim = true, claims[file]
		s.Set(p, s.Original(p))
		p.vendor = p.OldClaim.Vendor
	}
}

// Original gives what comes back at a path that was ours. A file whose contents
// were never ours keeps those that it has now.
func (s *State) Original(p *Path) model.Node {
	first := p.OldClaim.Original
	if p.OldClaim.Vendor {
		first = s.vendorNode(p.Real)
	}
	switch {
	case p.Have.Type == model.Special:
		return p.Have
	case !p.OldClaim.Shared:
		return first
	case p.Have.Type != model.File:
		if first.Type == model.File {
			return p.Have
		}
	case first.Type == model.File:
		first.Content = p.Have.Content
	case p.Have.Content.Size > 0:
		// Someone wrote to the empty file that we made, so it is theirs now.
		return p.Have
	}
	return first
}

// vendorNode gives what the booted OSTree image has for a path in /etc.
func (s *State) vendorNode(file string) model.Node {
	node := s.Host.Inspect("/usr" + file)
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

// same compares all that a config can declare. Unfetched contents equal only those of the same source.
func (s *State) same(a, b model.Node) bool {
	switch {
	case a.Type != b.Type:
		return false
	case a.Type == model.Absent:
		return true
	case !s.Facts.IgnoreOwners && (a.UID != b.UID || a.GID != b.GID):
		return false
	}
	return SameBody(a, b) && (a.Type == model.Symlink || a.Mode == b.Mode)
}

// SameBody compares type, contents and target, and not the mode or the owner.
func SameBody(a, b model.Node) bool {
	switch {
	case a.Type != b.Type:
		return false
	case a.Type == model.File:
		name := cmp.Or(a.Content.Digest, a.Content.Unfetched)
		return name != "" && name == cmp.Or(b.Content.Digest, b.Content.Unfetched)
	case a.Type == model.Symlink || a.Type == model.Hardlink:
		return a.Target == b.Target
	}
	return true
}

// sameExactly also compares the extended attributes, but not the label, which the SELinux policy decides.
func (s *State) sameExactly(a, b model.Node) bool {
	return s.same(a, b) && maps.EqualFunc(withoutLabel(a.Xattrs), withoutLabel(b.Xattrs), bytes.Equal)
}

// Differs reports whether the host has to change at a path.
func (s *State) Differs(p *Path) bool {
	switch {
	case p.Left:
		return false
	case p.Unlink:
		return true
	case p.Want.Type == model.Hardlink:
		target := s.byPath[p.Want.Target]
		return !s.linked(p, p.Want.Target) || target != nil && s.Writes(target)
	case !p.Owned:
		return !s.sameExactly(p.Have, p.Want)
	}
	return !s.same(p.Have, p.Want)
}

// Writes reports whether a path is written, which a forced update does even to one that does not differ.
func (s *State) Writes(p *Path) bool {
	return s.Differs(p) || s.Force && p.Owned && !p.Claim.Parent && p.Want.Type != model.Absent
}

// linked reports whether p and another real path are one file on the host.
func (s *State) linked(p *Path, target string) bool {
	other := s.Host.Stat(target)
	return p.Have.Type == model.File && other.Type == model.File && p.Have.Device == other.Device && p.Have.Inode == other.Inode
}

// oldLinkTarget gives the real path that p shares as a hard link of the old config, or "".
func (s *State) oldLinkTarget(p *Path) string {
	if e := s.OldEntry(p); e != nil && e.Type == config.Hardlink {
		if target := s.Before.RealParent(hardlinkSource(s.From, e)); s.linked(p, target) {
			return target
		}
	}
	return ""
}

// OldEntry gives what the old config declared at a path, or nil.
func (s *State) OldEntry(p *Path) *config.Entry {
	if !p.WasOwned || p.OldClaim.Parent || p.OldClaim.Unit != "" {
		return nil
	}
	return model.FindEntry(s.From, p.OldName())
}

// OldName is the path as the old config spelled it.
func (p *Path) OldName() string { return cmp.Or(p.OldClaim.Name, p.Real) }
