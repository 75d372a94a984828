package store

import (
	"crypto/sha256"
	"fmt"
	"os"
)

// maxPacks bounds the files that a reader must open.
const maxPacks = 64

// Collect frees the blobs that the saved state does not name. A pack that is
// mostly unused is rewritten. The caller holds the lock.
func (s *Store) Collect(state *State) error {
	packs, err := s.packs.all()
	if err != nil {
		return err
	}
	live, err := s.liveBlobs(state)
	if err != nil {
		return err
	}
	batch, err := s.NewBatch()
	if err != nil {
		return err
	}
	defer batch.Discard()
	var drop []*Pack
	for _, p := range packs {
		keep, size := claim(p, live)
		if small := p.size < 1<<20; len(keep) > 0 && 2*size >= p.size && (!small || len(packs) <= maxPacks) {
			continue
		}
		for _, k := range keep {
			if _, err := batch.pack.Add(p.open(k)); err != nil {
				return err
			}
		}
		drop = append(drop, p)
	}
	if err := batch.Commit(); err != nil {
		return err
	}
	defer s.packs.close()
	for _, p := range drop {
		if err := s.step("collect", p.file.Name()); err != nil {
			return err
		}
		if err := os.Remove(p.file.Name()); err != nil {
			return err
		}
	}
	return nil
}

// claim takes from live the blobs that the pack has, so that no older copy counts.
func claim(p *Pack, live map[key]bool) (keep []key, size int64) {
	for k, e := range p.index {
		if live[k] {
			delete(live, k)
			keep, size = append(keep, k), size+e.size
		}
	}
	return keep, size
}

func (s *Store) liveBlobs(state *State) (map[key]bool, error) {
	var lists []string
	for _, g := range state.History {
		lists = append(lists, g.Refs)
	}
	if t := state.Open; t != nil {
		lists = append(lists, t.Refs, t.Target.Refs)
		if t.Base != nil {
			lists = append(lists, t.Base.Refs)
		}
	}
	live := map[key]bool{}
	for _, digest := range lists {
		data, err := readBlob(s, digest)
		if err != nil {
			return nil, err
		}
		if len(data)%sha256.Size != 0 {
			return nil, fmt.Errorf("the list %.12s: %w", digest, ErrDamaged)
		}
		live[sha256.Sum256(data)] = true
		for ; len(data) > 0; data = data[sha256.Size:] {
			live[key(data)] = true
		}
	}
	return live, nil
}
