package blob

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/atomicfile"
)

const (
	// Once there are more than maxPacks, Prune merges those below smallPack. That
	// bounds the files that a reader must open.
	maxPacks  = 64
	smallPack = 1 << 20
)

// Put adds data, whose digest the caller has checked, unless the store has an
// undamaged copy. An error drops all that was added since the last Sync.
func (s *Store) Put(digest string, data []byte) error {
	if s.intact(digest) {
		return nil
	}
	return s.add(func(w *PackWriter) error { return w.Put(digest, data) })
}

// Copy is Put for a blob that is read from elsewhere. It fails with ErrChanged
// if what it reads has another digest.
func (s *Store) Copy(digest string, from config.Blobs) error {
	if s.intact(digest) {
		return nil
	}
	return s.add(func(w *PackWriter) error { return w.Copy(digest, from) })
}

func (s *Store) intact(digest string) bool {
	r, err := s.find(digest, false)
	if err == nil {
		_, err = io.Copy(io.Discard, r)
	}
	return err == nil
}

// add passes the pending pack to write, and begins one if there is none.
func (s *Store) add(write func(*PackWriter) error) error {
	if s.pending == nil {
		if err := atomicfile.MkdirAll(s.Dir, 0o700); err != nil {
			return err
		}
		// The name is fixed, so that this takes over what a crash left.
		f, err := os.OpenFile(filepath.Join(s.Dir, "new.tmp"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		if s.pendingSeal, err = s.Key.Writer(f); err != nil {
			return errors.Join(err, f.Close())
		}
		s.pending, s.pendingFile = NewPackWriter(s.pendingSeal), f
	}
	err := write(s.pending)
	if err != nil {
		s.Discard()
	}
	return err
}

// Sync makes the blobs that were added durable and readable. If it fails, they are dropped.
func (s *Store) Sync() error {
	if s.pending == nil {
		return nil
	}
	defer s.Discard()
	path, err := s.nextPack()
	if err != nil {
		return err
	}
	if err := s.step("pack", path); err != nil {
		return err
	}
	if err := errors.Join(s.pending.Finish(), s.pendingSeal.Close(), s.pendingFile.Sync()); err != nil {
		return err
	}
	if err := os.Rename(s.pendingFile.Name(), path); err != nil {
		return err
	}
	if err := atomicfile.SyncDir(s.Dir); err != nil {
		return err
	}
	return s.Load()
}

// Discard drops the blobs that were added since the last Sync.
func (s *Store) Discard() {
	if s.pending != nil {
		_ = s.pendingFile.Close()
		_ = os.Remove(s.pendingFile.Name())
		s.pending, s.pendingSeal, s.pendingFile = nil, nil, nil
	}
}

// nextPack returns a numbered path that sorts after the others.
func (s *Store) nextPack() (string, error) {
	entries, err := os.ReadDir(s.Dir)
	var last uint64
	for _, e := range entries {
		if n, err := strconv.ParseUint(strings.TrimSuffix(e.Name(), packSuffix), 10, 64); err == nil {
			last = max(last, n)
		}
	}
	return filepath.Join(s.Dir, fmt.Sprintf("%012d%s", last+1, packSuffix)), err
}

func (s *Store) step(op, path string) error {
	if s.Step == nil {
		return nil
	}
	return s.Step(op, path)
}

// Prune frees the blobs that keep rejects. It removes each pack that is mostly unused, or is
// in clear though there is a key, once the rest of that pack is durable in a new one.
// keep must not use the store.
func (s *Store) Prune(keep func(digest string) bool) error {
	if err := s.Load(); err != nil {
		return err
	}
	drop, move := s.planPrune(keep)
	for _, r := range move {
		if err := s.add(func(w *PackWriter) error { return w.copy(r.key, r) }); err != nil {
			return err
		}
	}
	if err := s.Sync(); err != nil {
		return err
	}
	for _, p := range drop {
		if err := s.step("prune", p.file.Name()); err != nil {
			return err
		}
		if err := os.Remove(p.file.Name()); err != nil {
			return err
		}
		s.mu.Lock()
		s.packs = slices.DeleteFunc(s.packs, func(other *Pack) bool { return other == p })
		s.mu.Unlock()
		_ = p.Close()
	}
	return nil
}

// Seal writes the packs that are in clear anew, if there is a key by now. It frees no blob.
func (s *Store) Seal() error {
	if !s.Key.Exists() {
		return nil
	}
	return s.Prune(func(string) bool { return true })
}

// planPrune picks the packs to remove, and the blobs to move out of them first.
func (s *Store) planPrune(keep func(digest string) bool) (drop []*Pack, move []*reader) {
	s.mu.Lock()
	defer s.mu.Unlock()
	crowded, sealing := len(s.packs) > maxPacks, s.Key.Exists()
	// Only the newest copy of a blob counts as used.
	seen, unused := map[Key]bool{}, int64(0)
	for _, p := range s.packs {
		var kept []Key
		var used int64
		for k, e := range p.index {
			if !seen[k] && keep(k.String()) {
				seen[k], kept, used = true, append(kept, k), used+e.size
			}
		}
		unused += p.size - used
		if len(kept) == 0 || 2*used < p.size || crowded && p.size < smallPack || sealing && !p.sealed {
			drop = append(drop, p)
			for _, k := range kept {
				move = append(move, p.reader(k))
			}
		}
	}
	if unused < s.Slack && !crowded && !sealing {
		return nil, nil
	}
	return drop, move
}
