package executor

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/blob"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
)

// keep stores all that the transaction needs in either direction, and all that its generation needs later.
func (r *runner) keep(p *Proposal, t *store.Transaction, prog *program) error {
	defer r.store.Blobs.Discard()
	err := fill(r.store, p, t, prog)
	if err == nil {
		err = r.store.Blobs.Sync()
	}
	switch {
	case errors.Is(err, blob.ErrChanged):
		return fmt.Errorf("%w: %w", ErrStale, err)
	case err != nil:
		return fmt.Errorf("cannot store the new contents and the way back: %w", err)
	}
	return nil
}

func fill(s *store.Store, p *Proposal, t *store.Transaction, prog *program) error {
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
		if err := s.Blobs.Copy(digest, blobs); err != nil {
			return err
		}
	}
	held := heldBy(p.target.Config, p.Plan.Ledger)
	for _, digest := range held {
		// This update does not use these, so a stored copy is not worth reading through.
		if s.Blobs.Has(digest) {
			continue
		}
		if err := s.Blobs.Copy(digest, blobs); err != nil {
			return err
		}
	}
	encoding.Wait()
	for i, digest := range []*string{&g.Config, &g.Ledger, &g.Policy, &t.Program} {
		if errs[i] == nil {
			*digest, errs[i] = s.Put(encoded[i])
		}
	}
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	g.Refs, errs[0] = s.PutRefs(append(held, g.Config, g.Ledger, g.Policy))
	t.Refs, errs[1] = s.PutRefs(append(used, t.Program))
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
