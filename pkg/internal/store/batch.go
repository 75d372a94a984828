package store

import (
	"crypto/sha256"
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

// ErrChanged means that a content is no longer what its digest says.
var ErrChanged = errors.New("it changed while it was being read")

// Batch gathers blobs into one new pack. The caller holds the lock.
type Batch struct {
	store *Store
	file  *os.File
	pack  *PackWriter
}

// NewBatch begins a pack. Call Discard when done with it, committed or not.
func (s *Store) NewBatch() (*Batch, error) {
	if err := makeDir(s.packs.dir, 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(filepath.Join(s.packs.dir, "new.tmp"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	return &Batch{store: s, file: f, pack: NewPackWriter(f)}, nil
}

// Keep sees to it that the store has a content, and takes it from blobs if not.
func (b *Batch) Keep(digest string, from config.Blobs) error { return b.keep(digest, from, false) }

// KeepSound is Keep for a content that is about to be used: a stored copy is
// read through, and replaced if it is damaged.
func (b *Batch) KeepSound(digest string, from config.Blobs) error { return b.keep(digest, from, true) }

func (b *Batch) keep(digest string, from config.Blobs, check bool) error {
	k, err := parseKey(digest)
	if err != nil {
		return err
	}
	if has, err := b.has(k, check); has || err != nil {
		return err
	}
	r, err := from.Open(digest)
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	got, err := b.pack.Add(r)
	if err == nil && got != digest {
		return ErrChanged
	}
	return err
}

func (b *Batch) has(k key, check bool) (bool, error) {
	if b.pack.has[k] {
		return true, nil
	}
	p, err := b.store.packs.find(k, false)
	if p == nil || !check {
		return p != nil, err
	}
	_, err = io.Copy(io.Discard, p.open(k))
	return err == nil, nil
}

// Put stores data, and gives its digest.
func (b *Batch) Put(data []byte) (string, error) {
	k := key(sha256.Sum256(data))
	if has, err := b.has(k, true); has || err != nil {
		return k.String(), err
	}
	return b.pack.addKnown(k, data)
}

// PutRefs stores a list of the blobs that Collect must keep, and gives its digest.
func (b *Batch) PutRefs(digests []string) (string, error) {
	slices.Sort(digests)
	digests = slices.Compact(digests)
	data := make([]byte, 0, len(digests)*sha256.Size)
	for _, digest := range digests {
		k, err := parseKey(digest)
		if err != nil {
			return "", err
		}
		data = append(data, k[:]...)
	}
	return b.Put(data)
}

// Commit makes the blobs durable.
func (b *Batch) Commit() error {
	if len(b.pack.has) == 0 {
		return nil
	}
	name, err := b.store.nextPack()
	if err != nil {
		return err
	}
	if err := b.store.step("pack", name); err != nil {
		return err
	}
	if err := errors.Join(b.pack.Finish(), b.file.Sync()); err != nil {
		return err
	}
	if err := os.Rename(b.file.Name(), name); err != nil {
		return err
	}
	if err := atomicfile.SyncDir(b.store.packs.dir); err != nil {
		return err
	}
	_, err = b.store.packs.all()
	return err
}

// Discard drops what was not committed.
func (b *Batch) Discard() {
	_ = b.file.Close()
	_ = os.Remove(b.file.Name())
}

// nextPack gives a name that sorts after all the others.
func (s *Store) nextPack() (string, error) {
	entries, err := os.ReadDir(s.packs.dir)
	var last uint64
	for _, e := range entries {
		if n, err := strconv.ParseUint(strings.TrimSuffix(e.Name(), packSuffix), 10, 64); err == nil {
			last = max(last, n)
		}
	}
	return filepath.Join(s.packs.dir, fmt.Sprintf("%012d%s", last+1, packSuffix)), err
}
