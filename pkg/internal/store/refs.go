package store

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/mcagent/mcagent/pkg/internal/blob"
)

// Put adds data to the blobs, and returns its digest.
func (s *Store) Put(data []byte) (string, error) {
	digest := checksum(data)
	return digest, s.Blobs.Put(digest, data)
}

// PutRefs adds a list of the blobs that Prune must keep, and returns its digest.
func (s *Store) PutRefs(digests []string) (string, error) {
	slices.Sort(digests)
	data := make([]byte, 0, len(digests)*sha256.Size)
	for _, digest := range slices.Compact(digests) {
		k, err := blob.ParseKey(digest)
		if err != nil {
			return "", err
		}
		data = append(data, k[:]...)
	}
	return s.Put(data)
}

// Prune frees the blobs that the saved state does not name. The caller holds the lock.
func (s *Store) Prune(state *State) error {
	var lists []string
	changed := map[string]bool{}
	for _, g := range state.History {
		lists, changed[g.Changed] = append(lists, g.Refs), true
	}
	if t := state.Open; t != nil {
		lists, changed[t.Target.Changed] = append(lists, t.Refs, t.Target.Refs), true
		if t.Base != nil {
			lists = append(lists, t.Base.Refs)
		}
	}
	named := map[blob.Key]bool{}
	for _, digest := range lists {
		data, err := blob.ReadAll(s.Blobs, digest)
		if err != nil {
			return err
		}
		if len(data)%sha256.Size != 0 {
			return fmt.Errorf("the list %.12s: %w", digest, ErrDamaged)
		}
		named[sha256.Sum256(data)] = true
		for k := range slices.Chunk(data, sha256.Size) {
			named[blob.Key(k)] = true
		}
	}
	return s.Blobs.Prune(func(digest string) bool {
		k, _ := blob.ParseKey(digest) // It comes from the store, so it is well formed.
		return named[k] || changed[digest]
	})
}

// ReplaceLedger gives the committed generation another ledger, which must name no new blob.
// The caller holds the lock, has no update open, and saves the state. That takes this
// release's format, since an earlier one would misread the ledger.
func (s *Store) ReplaceLedger(state *State, ledger []byte) error {
	defer s.Blobs.Discard()
	g := state.Current()
	list, err := blob.ReadAll(s.Blobs, g.Refs)
	if err != nil {
		return err
	}
	digest, err := s.Put(ledger)
	if err != nil {
		return err
	}
	digests := []string{digest}
	for key := range slices.Chunk(list, sha256.Size) {
		digests = append(digests, hex.EncodeToString(key))
	}
	refs, err := s.PutRefs(digests)
	if err != nil {
		return err
	}
	if err := s.Blobs.Sync(); err != nil {
		return err
	}
	g.Ledger, g.Refs, state.format = digest, refs, Format
	return nil
}
