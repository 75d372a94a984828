// Package blob stores contents by their SHA-256 digest: for a host's state, for
// the fleet's server, and for the cache of its agent.
//
// A store is a directory of packs, which never change. A writer adds blobs with
// Put or Copy, and Sync then makes them one new pack, so any number of them cost
// one flush. Each read checks the blob against its digest. A sealed pack is a pack
// that age has encrypted whole, so it shows neither contents nor digests.
package blob

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/secret"
)

const packSuffix = ".pack"

// ErrDamaged marks a pack that cannot be read, or a blob that does not match its digest.
var ErrDamaged = secret.ErrDamaged

// Store is a directory of packs, which need not exist until the first write. It
// is a config.Blobs. Any number of goroutines and processes may read it, but the
// caller must see to it that only one writes at a time.
type Store struct {
	Dir string
	// Key seals each new pack, index and all, once that key exists. It may be empty.
	Key secret.StateKey
	// Slack is how many unused bytes Prune may leave, to spare itself the work.
	Slack int64
	// Step, if set, is called before each change, and its error fails that
	// change. Tests inject faults and crashes through it.
	Step func(op, path string) error

	// pending writes the blobs that were added since the last Sync to pendingFile.
	pending     *PackWriter
	pendingFile *os.File
	// pendingSeal lies between the two.
	pendingSeal io.WriteCloser

	// mu guards the fields below, and the index of each pack.
	mu sync.Mutex
	// packs is newest first, so that a blob that was stored again is found before
	// a damaged copy.
	packs  []*Pack
	loaded bool
	// damage is why some pack could not be opened.
	damage error
}

// Close drops what was not synced, and closes the packs. The store can be used again.
func (s *Store) Close() (err error) {
	s.Discard()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.packs {
		err = errors.Join(err, p.Close())
	}
	s.packs, s.loaded, s.damage = nil, false, nil
	return err
}

// Load opens the packs that are not open yet. The other methods do that when
// they need to, so a caller needs it only to learn of an error early.
func (s *Store) Load() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.loadLocked()
}

func (s *Store) loadLocked() error {
	entries, err := os.ReadDir(s.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, e := range entries {
		path, open := filepath.Join(s.Dir, e.Name()), s.openPack
		if !strings.HasSuffix(path, packSuffix) || slices.ContainsFunc(s.packs, func(p *Pack) bool { return p.file.Name() == path }) {
			continue
		}
		if e.Name() == logName {
			open = openLog
		}
		switch p, err := open(path); {
		case err == nil:
			s.packs = slices.Insert(s.packs, 0, p)
		case errors.Is(err, ErrDamaged) || errors.Is(err, secret.ErrNoStateKey):
			s.damage = err
		case !errors.Is(err, fs.ErrNotExist):
			return err
		}
	}
	s.loaded = true
	return nil
}

func (s *Store) openPack(path string) (*Pack, error) {
	return openFile(path, func(p *Pack) error {
		if err := p.unseal(s.Key); err != nil {
			return err
		}
		return p.readIndex()
	})
}

// find returns the newest copy of a blob. Only with reload does it look for packs
// that another process has added.
func (s *Store) find(digest string, reload bool) (*reader, error) {
	k, err := ParseKey(digest)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	has := func(p *Pack) bool { _, ok := p.index[k]; return ok }
	if !s.loaded || reload && !slices.ContainsFunc(s.packs, has) {
		if err := s.loadLocked(); err != nil {
			return nil, err
		}
	}
	switch i := slices.IndexFunc(s.packs, has); {
	case i >= 0:
		return s.packs[i].reader(k), nil
	case !reload:
		// A writer asks about each new blob, so this answer must be cheap.
		return nil, fs.ErrNotExist
	case s.damage != nil:
		return nil, fmt.Errorf("%w: %w", s.damage, fs.ErrNotExist)
	}
	return nil, fmt.Errorf("%s lacks the content %.12s: %w", s.Dir, digest, fs.ErrNotExist)
}

// Has reports whether a blob is stored and synced. It does not read the blob.
func (s *Store) Has(digest string) bool {
	_, err := s.find(digest, false)
	return err == nil
}

// Open returns a blob. Reading it ends in ErrDamaged if it is not what was stored.
func (s *Store) Open(digest string) (io.ReadCloser, error) {
	r, err := s.find(digest, true)
	if err != nil {
		return nil, err
	}
	return r, nil
}

// Get reads a whole blob, and may run beside Prune. It forgets a damaged copy, so
// that the blob is missing like any other: the error then wraps fs.ErrNotExist.
func (s *Store) Get(digest string) ([]byte, error) {
	for {
		r, err := s.find(digest, true)
		if err != nil {
			return nil, err
		}
		data := make([]byte, r.section.Size())
		if _, err = io.ReadFull(r, data); err == nil {
			err = r.verify()
		}
		switch {
		case err == nil:
			return data, nil
		case errors.Is(err, ErrDamaged):
			s.mu.Lock()
			delete(r.pack.index, r.key)
			s.mu.Unlock()
			return nil, fmt.Errorf("cannot read blob %.12s: %w: %w", digest, err, fs.ErrNotExist)
		case !errors.Is(err, os.ErrClosed):
			return nil, fmt.Errorf("cannot read blob %.12s: %w", digest, err)
		}
		// Prune has just moved it to another pack.
	}
}

// ReadAll reads a blob from any source of blobs.
func ReadAll(from config.Blobs, digest string) ([]byte, error) {
	r, err := from.Open(digest)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

// ReadJSON decodes a blob into v.
func ReadJSON(from config.Blobs, digest string, v any) error {
	data, err := ReadAll(from, digest)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, v)
}
