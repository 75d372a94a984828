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
func (p *preparer) saveOverwritten() error {
	edits := editedByHand(p.proposal)
	if len(edits) == 0 {
		return nil
	}
	dir := p.store.Path(overwrittenDir, fmt.Sprintf("%08d", p.txn.Target.Serial))
	for _, op := range edits {
		if err := p.copyOut(op.Before, filepath.Join(dir, op.Path)); err != nil {
			return fmt.Errorf("cannot save a copy of %s: %w", op.Path, err)
		}
	}
	p.report(Note, "files that were edited by hand are saved in "+dir)
	older, _ := os.ReadDir(filepath.Dir(dir))
	for _, entry := range older[:max(0, len(older)-keptOverwritten)] {
		_ = os.RemoveAll(p.store.Path(overwrittenDir, entry.Name()))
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
		return ops // A copy too many loses nothing.
	}
	drifted := map[string]bool{}
	for _, op := range drift.Work.Paths {
		drifted[op.Path] = op.Before.Content != op.After.Content || op.Before.Target != op.After.Target
	}
	return slices.DeleteFunc(ops, func(op plan.PathOp) bool { return !drifted[op.Path] })
}

// copyOut keeps a link as its text, so that nothing in the state leads out of it.
func (p *preparer) copyOut(n plan.Node, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if n.Type == plan.Symlink {
		return atomicfile.Write(path+".link", []byte(n.Target+"\n"), 0o600)
	}
	content, err := p.store.Blobs.Open(n.Content.Digest)
	if err != nil {
		return err
	}
	defer content.Close()
	return atomicfile.Copy(path, content, 0o600)
}
