package desired

import (
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

// unpackedSuffix marks a file that dpkg has yet to install, and so still needs.
const unpackedSuffix = ".dpkg-new"

// packageSuffixes mark the version that a package manager leaves beside a file which
// it found changed. Where there are several, the first is the newest.
var packageSuffixes = [...]string{unpackedSuffix, ".dpkg-dist", ".ucf-dist", ".rpmnew"}

// packageVersions gives the paths of the versions that package managers have left beside a file.
func (s *State) packageVersions(file string) (versions []string) {
	dir := hostview.Parent(file)
	names, listed := s.versionsIn[dir]
	if !listed {
		for _, name := range s.Host.List(dir) {
			if slices.Contains(packageSuffixes[:], path.Ext(name)) && s.rootControls(s.Host.Stat(dir)) {
				names = append(names, path.Join(dir, name))
			}
		}
		s.versionsIn[dir] = names
	}
	if len(names) == 0 {
		return nil
	}
	for _, suffix := range packageSuffixes {
		_, ours := s.Facts.Ledger.Paths[file+suffix]
		if !ours && slices.Contains(names, file+suffix) && s.Host.Stat(file+suffix).Type == model.File {
			versions = append(versions, file+suffix)
		}
	}
	return versions
}

func (s *State) packageState(p *Path) model.PackageState {
	if s.Facts.Package == nil || s.ostree {
		return model.PackageUnknown
	}
	return s.Facts.Package(p.Real)
}

// packageIsGone reports whether no package has the path any more.
func (s *State) packageIsGone(p *Path, original model.Node) bool {
	if original.Type == model.Symlink && (s.Facts.PackageLists == nil || s.Facts.PackageLists(p.Real)) {
		return false
	}
	return s.packageState(p) == model.PackageNone
}

// notePackage records in a new claim what it takes to notice a package's later upgrade or removal.
func (s *State) notePackage(p *Path, base model.Node) {
	if p.WasOwned && !p.packaged {
		p.Claim.Shipped, p.Claim.Declined = p.OldClaim.Shipped, p.OldClaim.Declined
		if !p.OldClaim.Shared || len(p.OldClaim.Appended) > 0 {
			return
		}
	}
	p.Claim.Shipped, p.Claim.Declined = "", nil
	if SameBody(base, p.Want) {
		if p.Claim.Shared {
			return
		}
	} else if id := shippedID(base); id != "" && (p.Claim.Vendor && p.Claim.Shared || SameBody(base, p.Have) && s.packageState(p) == model.PackageIntact) {
		p.Claim.Shipped = id
	}
	for _, version := range s.packageVersions(p.Real) {
		if !strings.HasSuffix(version, unpackedSuffix) {
			p.Claim.Declined = append(p.Claim.Declined, s.Host.Inspect(version).Content.Digest)
		}
	}
}

// shippedID identifies a package's file by its digest, and its link by its target. It is empty for all else.
func shippedID(node model.Node) string {
	if node.Type == model.Symlink {
		return "link to " + node.Target
	}
	return node.Content.Digest
}

// withPackageFile gives what a path would hold without us, once package managers
// are taken into account. original is what it would hold without them.
func (s *State) withPackageFile(p *Path, original model.Node) model.Node {
	claim := p.OldClaim
	if s.OldEntry(p) == nil || p.keepWhole && model.FindEntry(s.To, p.OldName()) != nil {
		return original
	}
	dropped := model.FindEntry(s.To, p.OldName()) == nil
	// Had we not appended to it, the package's file would have been replaced by each upgrade.
	asShipped := claim.Shipped != "" && shippedID(original) == claim.Shipped
	switch {
	case claim.Vendor && claim.Shared && asShipped && original.Type == model.File:
		if vendor := s.vendorNode(p.Real); vendor.Type == model.File && !SameBody(vendor, original) {
			original.Content, p.rewrite, p.OldClaim.Shipped = vendor.Content, true, vendor.Content.Digest
		}
		return original
	case claim.Vendor, claim.Shared && (!dropped || !asShipped), p.Have.Type == model.Special, p.Have.Type == model.Directory:
		return original
	}
	node := s.newestPackageFile(p, original, dropped)
	if node.Type == model.Absent && dropped && asShipped && !claim.Shared && s.packageIsGone(p, original) {
		s.discard(p)
		return node
	}
	if node.Type == model.Absent {
		return original
	}
	if !SameBody(node, original) {
		s.discard(p)
	}
	return node
}

// newestPackageFile gives the file or the link that a package manager has brought since we
// claimed a path, in place of ours or beside it. It is Absent if there is none.
func (s *State) newestPackageFile(p *Path, original model.Node, dropped bool) model.Node {
	withAccess := func(node model.Node) model.Node {
		if original.Type == model.File && node.Type == model.File {
			original.Content = node.Content
			return original
		}
		return node
	}
	if (p.Have.Type == model.File || p.Have.Type == model.Symlink) && !SameBody(p.Have, original) {
		if ours := s.asWeLeftIt(p, p.Have); (dropped || !ours) && s.packageState(p) == model.PackageIntact {
			// dpkg gives a new configuration file the mode and the owner of the one that it replaces.
			if p.packaged = true; ours || p.OldClaim.Private || hostview.Within(p.Real, "/etc") {
				return withAccess(p.Have)
			}
			return p.Have
		}
	}
	for _, version := range s.packageVersions(p.Real) {
		node := s.Host.Inspect(version)
		if slices.Contains(p.OldClaim.Declined, node.Content.Digest) {
			continue
		}
		if p.PackageVersion = version; dropped && !strings.HasSuffix(version, unpackedSuffix) && model.FindEntry(s.To, version) == nil {
			s.Set(s.Path(version), model.Node{})
		}
		p.OldClaim.Shipped = node.Content.Digest
		return withAccess(node)
	}
	// An upgrade in the middle of an update has left its file only among the saved copies.
	if dropped && p.OldClaim.Shipped != "" && s.Facts.SavedPackageFile != nil {
		if saved := s.Facts.SavedPackageFile(p.Real); saved != "" {
			return withAccess(s.Host.Inspect(saved))
		}
	}
	return model.Node{}
}
