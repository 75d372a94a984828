package desired

import (
	"bytes"
	"cmp"
	"maps"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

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
	// Secret is set by Finish if Have or Want is a secret.
	Secret bool
	// Deleted is the path as the config would spell it, if an absent entry removes it.
	// Undeletable says why that cannot be done, and Undeleted is set if a rollback undoes it.
	Deleted     string
	Undeletable error
	Undeleted   bool
	// vendor is set while Want is what the OSTree image has.
	vendor bool

	// Original is what a path that was ours would hold without us.
	Original model.Node
	// PackageVersion is the path of the file that Original has its contents from,
	// if a package manager left those beside ours. packaged is set if it replaced ours.
	PackageVersion string
	packaged       bool
	// blocks are the edits that give a shared file its appended lines. rewrite is set
	// if Original does not start from the contents that the host has, so none can.
	blocks  []model.BlockEdit
	rewrite bool
	// keepWhole and unglued are for claims of state format 1: see splitWholeClaim.
	keepWhole bool
	unglued   config.Content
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
