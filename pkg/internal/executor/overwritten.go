package executor

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/mcagent/mcagent/pkg/internal/atomicfile"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

const (
	overwrittenDir  = "overwritten"
	keptOverwritten = 20
)

// saveOverwritten copies the edits by hand that the plan overwrites. No generation holds those.
func (r *runner) saveOverwritten(p *Proposal, serial uint64, say func(EventKind, string)) error {
	edits := editedByHand(p)
	if len(edits) == 0 {
		return nil
	}
	dir := r.store.Path(overwrittenDir, fmt.Sprintf("%08d", serial))
	for _, op := range edits {
		if err := r.copyOut(op.Before, filepath.Join(dir, op.Path)); err != nil {
			return fmt.Errorf("cannot save a copy of %s: %w", op.Path, err)
		}
	}
	say(Note, "files that were edited by hand are saved in "+dir)
	older, _ := os.ReadDir(filepath.Dir(dir))
	for _, entry := range older[:max(0, len(older)-keptOverwritten)] {
		_ = os.RemoveAll(r.store.Path(overwrittenDir, entry.Name()))
	}
	return nil
}

func editedByHand(p *Proposal) (ops []plan.PathOp) {
	repaired := map[string]bool{}
	for _, c := range p.Plan.Changes {
		if c.Effect == policy.Repair {
			for _, path := range c.Paths {
				repaired[path] = true
			}
		}
	}
	for _, op := range p.Plan.Work.Paths {
		differs := op.Before.Type == plan.File && op.Before.Content != op.After.Content ||
			op.Before.Type == plan.Symlink && op.Before.Target != op.After.Target && repaired[op.Path]
		if _, ours := p.Input.Facts.Ledger.Paths[op.Path]; ours && differs {
			ops = append(ops, op)
		}
	}
	if len(ops) == 0 || p.Input.From == nil {
		return ops
	}
	return onlyDrifted(withoutKnown(ops, p.Input), p.Input)
}

// withoutKnown drops the files that hold their own declared or original contents.
// That is nearly all of them, and spares a second diff.
func withoutKnown(ops []plan.PathOp, in plan.Input) []plan.PathOp {
	declared := make(map[string]string, len(in.From.Entries))
	for _, e := range in.From.Entries {
		if e.Content != nil && len(e.Append) == 0 {
			declared[e.Path] = e.Content.Digest
		}
	}
	return slices.DeleteFunc(ops, func(op plan.PathOp) bool {
		claim, digest := in.Facts.Ledger.Paths[op.Path], op.Before.Content.Digest
		return op.Before.Type == plan.File && (digest == declared[cmp.Or(claim.Name, op.Path)] || digest == claim.Original.Content.Digest)
	})
}

// onlyDrifted drops the files that are as the old config left them. What an
// append made is in no config, so it takes a diff to know it.
func onlyDrifted(ops []plan.PathOp, in plan.Input) []plan.PathOp {
	if len(ops) == 0 {
		return nil
	}
	drift, err := plan.Diff(plan.Input{From: in.From, To: in.From, Facts: in.Facts})
	if err != nil {
		return ops // a copy too many loses nothing
	}
	drifted := map[string]bool{}
	for _, op := range drift.Work.Paths {
		drifted[op.Path] = op.Before.Content != op.After.Content || op.Before.Target != op.After.Target
	}
	return slices.DeleteFunc(ops, func(op plan.PathOp) bool { return !drifted[op.Path] })
}

// copyOut keeps a link as its text, so that nothing in the state leads out of it.
func (r *runner) copyOut(n plan.Node, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if n.Type == plan.Symlink {
		return atomicfile.Write(path+".link", []byte(n.Target+"\n"), 0o600)
	}
	content, err := r.store.Blobs.Open(n.Content.Digest)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	return atomicfile.Copy(path, content, 0o600)
}
