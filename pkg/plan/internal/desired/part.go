package desired

import (
	"bytes"
	"slices"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

// withoutPart gives a file or directory as the host has it, less the mode and the
// owner that the old config declared. Those are the original's again.
func (s *State) withoutPart(p *Path, original model.Node) model.Node {
	node, old := p.Have, s.OldEntry(p)
	if old == nil {
		return node
	}
	if old.Mode != nil {
		node.Mode = original.Mode
	}
	if old.User != (config.Owner{}) {
		node.UID = original.UID
	}
	if old.Group != (config.Owner{}) {
		node.GID = original.GID
	}
	return node
}

// partOps gives the write of a file of which only a part is ours, as edits of that
// part. It gives none if edits would not lead to what the path wants.
func (s *State) partOps(p *Path) []model.RecordOp {
	fileOrNone := func(n model.Node) bool { return n.Type == model.File || n.Type == model.Absent }
	shared := p.Claim.Shared || !p.Owned && p.OldClaim.Shared
	if !shared || p.Unlink || !fileOrNone(p.Have) || !fileOrNone(p.Want) || s.oldLinkTarget(p) != "" {
		return nil
	}
	op := model.RecordOp{Path: p.Real, Format: model.Lines, Blocks: p.blocks, Before: attributes(p.Have), After: attributes(p.Want)}
	if p.Have.Type == p.Want.Type {
		op.Sets = model.Access{Mode: p.Have.Mode != p.Want.Mode, User: p.Have.UID != p.Want.UID, Group: p.Have.GID != p.Want.GID}
	}
	if p.Have.Content == p.Want.Content || p.Have.Content.Size+p.Want.Content.Size == 0 {
		op.Blocks = nil
		return []model.RecordOp{op}
	}
	if !p.Owned && len(p.OldClaim.Appended) > 0 || p.Owned && len(p.Entry.Append) == 0 {
		_, op.Blocks = cutBlocks(s.textOf(p, p.Have), p.OldClaim.Appended, nil)
	}
	choices := [][]model.RecordOp{{op}}
	if f := s.shared[p.Real]; f != nil && len(f.edits()) > 0 {
		records := model.RecordOp{Path: p.Real, Format: f.format, Edits: f.edits(), Before: op.Before, After: op.After}
		choices = [][]model.RecordOp{{op, records}, {records, op}}
	}
	have, want := s.textOf(p, p.Have), s.textOf(p, p.Want)
	for _, ops := range choices {
		back := model.Work{Records: ops}.Reverse().Records
		// A key that comes back goes to the end of its file, so only lines alone are undone to the byte.
		if leadTo(ops, have, want) && (leadTo(back, want, have) || len(ops) > 1 && leadTo(back, have, have)) {
			return ops
		}
	}
	return nil
}

// leadTo reports whether ops make one text of another, and change nothing when they are repeated.
func leadTo(ops []model.RecordOp, from, to []byte) bool {
	for _, op := range ops {
		from = op.Apply(from)
	}
	return bytes.Equal(from, to) && !slices.ContainsFunc(ops, func(op model.RecordOp) bool { return !bytes.Equal(op.Apply(to), to) })
}
