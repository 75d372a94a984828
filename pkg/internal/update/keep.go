package update

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/atomicfile"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

// keep stores all that the transaction needs in either direction, and all that its generation needs later.
func (r *runner) keep(p *Proposal, t *store.Transaction, prog *program) error {
	batch, err := r.store.NewBatch()
	if err == nil {
		defer batch.Discard()
		err = fill(batch, p, t, prog)
	}
	if err == nil {
		err = batch.Commit()
	}
	switch {
	case errors.Is(err, store.ErrChanged):
		return fmt.Errorf("%w: %w", ErrStale, err)
	case err != nil:
		return fmt.Errorf("cannot store the new contents and the way back: %w", err)
	}
	return nil
}

func fill(batch *store.Batch, p *Proposal, t *store.Transaction, prog *program) error {
	// The records are encoded while the contents are copied.
	g := &t.Target
	var encoded [4][]byte
	var errs [4]error
	var encoding sync.WaitGroup
	defer encoding.Wait()
	encoding.Go(func() {
		encoded[0], errs[0] = json.Marshal(p.target.Config)
		encoded[1], errs[1] = json.Marshal(p.Plan.Ledger)
		encoded[2], errs[2] = json.Marshal(p.target.Policy)
		encoded[3], errs[3] = json.Marshal(prog)
	})
	blobs := config.ChainBlobs(p.target.Config.Blobs, p.Plan.Blobs)
	used := slices.Concat(filesOf(prog.Work), filesOf(prog.Inherited.Work))
	for _, digest := range used {
		if err := batch.KeepSound(digest, blobs); err != nil {
			return err
		}
	}
	held := heldBy(p.target.Config, p.Plan.Ledger)
	for _, digest := range held {
		if err := batch.Keep(digest, blobs); err != nil {
			return err
		}
	}
	encoding.Wait()
	for i, digest := range []*string{&g.Config, &g.Ledger, &g.Policy, &t.Program} {
		if errs[i] == nil {
			*digest, errs[i] = batch.Put(encoded[i])
		}
	}
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	g.Refs, errs[0] = batch.PutRefs(append(held, g.Config, g.Ledger, g.Policy))
	t.Refs, errs[1] = batch.PutRefs(append(used, t.Program))
	return errors.Join(errs[:]...)
}

// filesOf lists the digests of the files on both sides of a work.
func filesOf(work plan.Work) (digests []string) {
	for _, op := range work.Paths {
		if op.Before.Type == plan.File {
			digests = append(digests, op.Before.Content.Digest)
		}
		if op.After.Type == plan.File {
			digests = append(digests, op.After.Content.Digest)
		}
	}
	return digests
}

// heldBy lists the digests that a generation keeps: its contents, and the originals.
func heldBy(c *config.Resolved, ledger plan.Ledger) []string {
	digests := contentsOf(c)
	for _, original := range ledger.Contents() {
		digests = append(digests, original.Digest)
	}
	return digests
}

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
	if len(ops) == 0 {
		return nil
	}
	known := map[string]bool{}
	for _, digest := range heldBy(p.Input.From, p.Input.Facts.Ledger) {
		known[digest] = true
	}
	return slices.DeleteFunc(ops, func(op plan.PathOp) bool { return known[op.Before.Content.Digest] })
}

// copyOut keeps a link as its text, so that nothing in the state leads out of it.
func (r *runner) copyOut(n plan.Node, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if n.Type == plan.Symlink {
		return atomicfile.Write(path+".link", []byte(n.Target+"\n"), 0o600)
	}
	content, err := r.store.Open(n.Content.Digest)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	return atomicfile.Copy(path, content, 0o600)
}
