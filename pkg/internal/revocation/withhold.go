package revocation

import (
	"slices"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/blob"
	"github.com/mcagent/mcagent/pkg/internal/sshkey"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
)

// Withhold calls use with an update's work less the revoked keys, and with the contents of
// that work. No key is revoked until use returns, so it should only write or compare files.
func (k Keeper) Withhold(state *store.State, work plan.Work, use func(plan.Work, config.Blobs) error) error {
	unlock, err := k.lock()
	if err != nil {
		return err
	}
	defer unlock()
	revoked := Read(k.Store).Keys
	if len(revoked) == 0 {
		return use(work, k.Store.Blobs)
	}
	generations := []*store.Generation{state.Current()}
	if t := state.Open; t != nil {
		generations = append(generations, t.Base, &t.Target)
	}
	files, err := k.filesOf(generations...)
	if err != nil {
		return err
	}
	work.Paths, work.Records = slices.Clone(work.Paths), slices.Clone(work.Records)
	contents := config.MemBlobs{}
	blobs := config.ChainBlobs(contents, k.Store.Blobs)
	for _, f := range files {
		drop := f.keys().Only(revoked.Has)
		if len(drop) == 0 {
			continue
		}
		without := func(text []byte) []byte { return sshkey.Without(text, f.user, drop.Has) }
		for i, op := range work.Records {
			if op.Path == f.path {
				work.Records[i] = recordsWithout(op, without)
			}
		}
		op := work.PathOp(f.path)
		if op == nil {
			continue
		}
		// The Before side too, or else the removal would look like someone's edit, and be saved.
		for _, node := range []*plan.Node{&op.Before, &op.After} {
			if node.Type != plan.File {
				continue
			}
			text, err := blob.ReadAll(blobs, node.Content.Digest)
			if err != nil {
				return err
			}
			node.Content = contents.Add(without(text))
		}
	}
	return use(work, blobs)
}

func recordsWithout(op plan.RecordOp, without func([]byte) []byte) plan.RecordOp {
	op.Edits = slices.Clone(op.Edits)
	for i, edit := range op.Edits {
		op.Edits[i].After = string(without([]byte(edit.After)))
	}
	blocks := op.Blocks
	op.Blocks = nil
	for _, block := range blocks {
		if kept := without(block.Text); block.After && len(kept) < len(block.Text) {
			block.Text, block.Others = kept, nil
		}
		if len(block.Text) > 0 {
			op.Blocks = append(op.Blocks, block)
		}
	}
	return op
}
