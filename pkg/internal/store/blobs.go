package store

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
)

const packSuffix = ".pack"

// packSet is the store's packs, opened when first needed.
type packSet struct {
	dir string

	mu sync.Mutex
	// open is newest first, so that a blob that was stored again is found before
	// a damaged copy.
	open    []*Pack
	scanned bool
	// damage is why some pack could not be opened.
	damage error
}

func (ps *packSet) close() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, p := range ps.open {
		_ = p.Close()
	}
	ps.open, ps.scanned, ps.damage = nil, false, nil
}

// scanLocked opens the packs that are not open yet.
func (ps *packSet) scanLocked() error {
	entries, err := os.ReadDir(ps.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, e := range entries {
		name := filepath.Join(ps.dir, e.Name())
		if !strings.HasSuffix(name, packSuffix) || slices.ContainsFunc(ps.open, func(p *Pack) bool { return p.file.Name() == name }) {
			continue
		}
		switch p, err := OpenPack(name); {
		case err == nil:
			ps.open = slices.Insert(ps.open, 0, p)
		case errors.Is(err, ErrDamaged):
			ps.damage = err
		case !errors.Is(err, fs.ErrNotExist):
			return err
		}
	}
	ps.scanned = true
	return nil
}

// find gives nil if no pack has the blob. Only with rescan does it look for new packs.
func (ps *packSet) find(k key, rescan bool) (*Pack, error) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for {
		for _, p := range ps.open {
			if _, ok := p.index[k]; ok {
				return p, nil
			}
		}
		if ps.scanned && !rescan {
			return nil, nil // Absence is an answer here.
		}
		if err := ps.scanLocked(); err != nil {
			return nil, err
		}
		rescan = false
	}
}

// all gives the packs, newest first.
func (ps *packSet) all() ([]*Pack, error) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	err := ps.scanLocked()
	return slices.Clone(ps.open), err
}

func (ps *packSet) missing(digest string) error {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.damage != nil {
		return fmt.Errorf("%w: %w", ps.damage, fs.ErrNotExist)
	}
	return fmt.Errorf("%s lacks the content %.12s: %w", ps.dir, digest, fs.ErrNotExist)
}

// Open gives a stored blob, which makes the store a config.Blobs.
func (s *Store) Open(digest string) (io.ReadCloser, error) {
	k, err := parseKey(digest)
	if err != nil {
		return nil, err
	}
	// Each pack's index is read once. A reader may have loaded a newer state since.
	p, err := s.packs.find(k, true)
	if err != nil {
		return nil, err
	}
	if p == nil {
		return nil, s.packs.missing(digest)
	}
	return p.open(k), nil
}

// ReadJSON decodes a blob into v.
func ReadJSON(blobs config.Blobs, digest string, v any) error {
	data, err := readBlob(blobs, digest)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, v)
}

func readBlob(blobs config.Blobs, digest string) ([]byte, error) {
	r, err := blobs.Open(digest)
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	return io.ReadAll(r)
}
