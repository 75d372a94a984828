package executor

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/blob"
	"github.com/mcagent/mcagent/pkg/internal/executor/planning"
	"github.com/mcagent/mcagent/pkg/internal/executor/program"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
)

// storeContents stores all that the transaction needs in either direction, and all that its generation needs later.
func (p *preparer) storeContents() error {
	defer p.store.Blobs.Discard()
	err := p.addBlobs()
	if err == nil {
		err = p.store.Blobs.Sync()
	}
	switch {
	case errors.Is(err, blob.ErrChanged):
		return fmt.Errorf("%w: %w", planning.ErrStale, err)
	case err != nil:
		return fmt.Errorf("cannot store the new contents and the way back: %w", err)
	}
	return nil
}

func (p *preparer) addBlobs() (err error) {
	target, ledger, g := p.proposal.Target, p.proposal.Plan.Ledger, &p.txn.Target
	// The records are encoded while the contents are copied.
	var records [4][]byte
	var encoding sync.WaitGroup
	defer encoding.Wait()
	encoding.Go(func() {
		records = [...][]byte{store.Encode(target.Config), store.Encode(ledger), store.Encode(target.Policy), store.Encode(p.prog)}
	})
	from := config.ChainBlobs(target.Config.Blobs, p.proposal.Plan.Blobs)
	used, held := filesUsedBy(p.prog), heldBy(target.Config, ledger)
	for i, digest := range slices.Concat(used, held) {
		// Copy checks a stored copy, which is worth the time only if this update uses it.
		if i < len(used) || !p.store.Blobs.Has(digest) {
			if err := p.store.Blobs.Copy(digest, from); err != nil {
				return err
			}
		}
	}
	encoding.Wait()
	for i, digest := range []*string{&g.Config, &g.Ledger, &g.Policy, &p.txn.Program} {
		if *digest, err = p.store.Put(records[i]); err != nil {
			return err
		}
	}
	if g.Refs, err = p.store.PutRefs(append(held, g.Config, g.Ledger, g.Policy)); err != nil {
		return err
	}
	p.txn.Refs, err = p.store.PutRefs(append(used, p.txn.Program))
	return err
}

// filesUsedBy lists the digests that a program needs in either direction.
func filesUsedBy(p *program.Program) []string {
	digests := slices.Concat(filesOf(p.Work), filesOf(p.Inherited.Work), filesOf(p.Inherited.Unrestored), filesOf(p.Mounts.Old))
	if p.Mounts.New != nil {
		digests = append(digests, filesOf(*p.Mounts.New)...)
	}
	return digests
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
	digests := planning.ContentsOf(c)
	for _, original := range ledger.Contents() {
		digests = append(digests, original.Digest)
	}
	return digests
}
