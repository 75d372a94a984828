package desired

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

// RestoreOriginals makes each path that we own want what it would hold without us.
func (s *State) RestoreOriginals() {
	claims := s.Facts.Ledger.Paths
	for _, file := range slices.Sorted(maps.Keys(claims)) {
		claim := claims[file]
		if moved := s.movedTo(file, claim); moved != "" {
			file, claim.Name = moved, cmp.Or(claim.Name, file)
		}
		if s.replacedDirectory(file, claim) {
			continue
		}
		p := s.newPath(file)
		p.WasOwned, p.OldClaim = true, claim
		s.splitWholeClaim(p)
		p.Original = s.withPackageFile(p, s.withoutUs(p))
		s.Set(p, p.Original)
		p.vendor = p.OldClaim.Vendor
	}
	s.undoDeletions()
}

// replacedDirectory reports whether someone has put something else in place of a
// directory that we made and that the config does not declare. That is theirs.
func (s *State) replacedDirectory(file string, claim model.Claim) bool {
	if !claim.Parent {
		name := cmp.Or(claim.Name, file)
		if old := model.FindEntry(s.From, name); old == nil || old.Type != config.Directory || model.FindEntry(s.To, name) != nil {
			return false
		}
	}
	have := s.Host.Stat(file)
	return have.Type != model.Directory && have.Type != model.Absent && (claim.Parent || claim.Original.Type == model.Absent || claim.Original.Type == model.Directory)
}

// movedTo gives the real path of something of ours whose directory someone has
// moved, with a link in its place. It gives "" for all else.
func (s *State) movedTo(file string, claim model.Claim) string {
	if claim.Parent || s.Host.IsDir(hostview.Parent(file)) {
		return ""
	}
	dir, err := s.Follow(hostview.Parent(file))
	moved := path.Join(dir, path.Base(file))
	if _, claimed := s.Facts.Ledger.Paths[moved]; err != nil || claimed || s.byPath[moved] != nil {
		return ""
	}
	// The link may as well lead to another directory, with someone else's file of that name.
	if !s.asWeLeftIt(&Path{Real: file, WasOwned: true, OldClaim: claim}, s.Host.Inspect(moved)) {
		return ""
	}
	return moved
}

// asWeLeftIt reports whether a node has the type and the contents that the old config gave a path.
func (s *State) asWeLeftIt(p *Path, node model.Node) bool {
	old := s.OldEntry(p)
	switch {
	case old == nil:
		return p.OldClaim.Unit != "" && node.Type == model.Symlink
	case ownsPart(old) || old.Type == config.Hardlink:
		return node.Type == model.File
	}
	ours, err := s.nodeOf(old, s.savedOriginal(p), false)
	return err == nil && SameBody(ours, node)
}

// savedOriginal gives what was at a path when we claimed it.
func (s *State) savedOriginal(p *Path) model.Node {
	if p.OldClaim.Vendor {
		return s.vendorNode(p.Real)
	}
	return p.OldClaim.Original
}

// withoutUs takes back what the old config did at a path. What it did not
// declare stays as the host has it now.
func (s *State) withoutUs(p *Path) model.Node {
	first := s.savedOriginal(p)
	switch {
	case p.Have.Type == model.Special:
		return p.Have
	case p.Have.Type == model.Directory && first.Type == model.Directory:
		return s.withoutPart(p, first)
	case !p.OldClaim.Shared:
		p.rewrite = true
		return first
	case p.Have.Type != model.File && first.Type == model.File:
		return p.Have
	case p.Have.Type != model.File:
		return first
	}
	theirs := s.withoutAppended(p)
	node := p.Have
	if first.Type == model.File {
		node = s.withoutPart(p, first)
	} else if theirs.Size == 0 {
		return first
	}
	// A file that we made is theirs once someone else has written to it.
	node.Content = theirs
	return node
}

// vendorNode gives what the booted OSTree image has for a path in /etc.
func (s *State) vendorNode(file string) model.Node {
	node := s.Host.Inspect("/usr" + file)
	node.Xattrs = withoutLabel(node.Xattrs)
	return node
}

// discard notes that a saved original will never come back, so that a copy is kept.
func (s *State) discard(p *Path) {
	if original := p.OldClaim.Original; original.Type == model.Symlink || original.Type == model.File && !p.OldClaim.Shared {
		s.Discarded[p.Real] = original
	}
}
