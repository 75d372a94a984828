package executor

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/overwritten"
	"github.com/mcagent/mcagent/pkg/plan"
)

func (e *Engine) overwritten() overwritten.Archive {
	return overwritten.Archive(e.store.Path("overwritten"))
}

func (e *Engine) saveCopy(serial uint64, path string, n plan.Node, content io.Reader) (string, error) {
	if n.Type == plan.Symlink {
		return e.overwritten().SaveLink(serial, path, n.Target)
	}
	return e.overwritten().Save(serial, path, content)
}

// saveOverwritten copies what no generation will hold: the edits by hand that the
// plan overwrites, and the originals that it gives up.
func (p *preparer) saveOverwritten() error {
	save := func(path string, n plan.Node, note string) error {
		var content io.ReadCloser
		var err error
		if n.Type == plan.File {
			if content, err = p.store.Blobs.Open(n.Content.Digest); err != nil {
				return err
			}
			defer content.Close()
		}
		saved, err := p.saveCopy(p.txn.Target.Serial, path, n, content)
		if err == nil {
			p.report(Note, note+" is saved as "+saved)
		}
		return err
	}
	for _, op := range editedByHand(p.proposal) {
		if err := save(op.Path, op.Before, op.Path+" was edited by hand, and"); err != nil {
			return fmt.Errorf("cannot save a copy of %s: %w", op.Path, err)
		}
	}
	discarded := p.proposal.Plan.Discarded
	for _, path := range slices.Sorted(maps.Keys(discarded)) {
		if err := save(path+".original", discarded[path], "the original of "+path+" is out of date, and"); err != nil {
			return fmt.Errorf("cannot save the original of %s: %w", path, err)
		}
	}
	return nil
}

// writeTree writes some work, and saves whatever others have put in its way since it was planned.
func (r *runner) writeTree(work plan.Work) error {
	saver := &foreignSaver{runner: r}
	err := r.host.WriteSaving(work, r.store.Blobs, saver)
	for _, text := range saver.warnings {
		r.report(Warning, text)
	}
	return err
}

// foreignSaver is a [host.Saver]. It collects its warnings, since events go out on one goroutine.
type foreignSaver struct {
	runner   *runner
	mu       sync.Mutex
	warnings []string
}

func (s *foreignSaver) Save(path string, n plan.Node, content io.Reader) error {
	r := s.runner
	if op := r.prog.Inherited.Work.PathOp(path); op != nil && op.After.Content == n.Content && op.After.Target == n.Target {
		return nil // The update that this one took over wrote it.
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	saved, err := r.saveCopy(r.txn.Target.Serial, path, n, content)
	if err == nil {
		s.warnings = append(s.warnings, fmt.Sprintf("something else changed %s during the update; that is saved as %s", path, saved))
	}
	return err
}

func (s *foreignSaver) LeftBeside(path, beside string, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.warnings = append(s.warnings, fmt.Sprintf("something else changed %s during the update; that is now %s, since no copy could be made: %v", path, beside, cause))
}

func editedByHand(p *Proposal) (ops []plan.PathOp) {
	sameBody := func(a, b plan.Node) bool { return a.Content == b.Content && a.Target == b.Target }
	for _, op := range p.Plan.Work.Paths {
		if op.Before.Type != plan.File && op.Before.Type != plan.Symlink || sameBody(op.Before, op.After) {
			continue
		}
		// What becomes the original is kept as that.
		if _, ours := p.Input.Facts.Ledger.Paths[op.Path]; ours && !sameBody(op.Before, p.Plan.Ledger.Paths[op.Path].Original) {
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
		} else if e.Type == config.Symlink {
			declared[e.Path] = "link to " + e.Target
		}
	}
	return slices.DeleteFunc(ops, func(op plan.PathOp) bool {
		claim, digest := in.Facts.Ledger.Paths[op.Path], op.Before.Content.Digest
		if op.Before.Type == plan.Symlink {
			digest = "link to " + op.Before.Target
		}
		return digest == declared[cmp.Or(claim.Name, op.Path)] || digest == claim.Original.Content.Digest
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
