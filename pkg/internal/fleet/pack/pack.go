// Package pack keeps content-addressed blobs in one append-only file, so that
// any number of them become durable with one fsync.
//
// A record is a marker, a length and the bytes. Digests are not stored: Open
// computes them, so a torn or damaged record can never pass for a wanted blob.
package pack

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/mcagent/mcagent/pkg/config"
)

const (
	marker     = "mcb1"
	headerSize = len(marker) + 4
	maxRecord  = 16 << 20
	// slack is the garbage that is never worth a rewrite.
	slack = 1 << 20
)

// Pack is safe for concurrent use. Only one process may have its file open.
type Pack struct {
	path string

	mu    sync.RWMutex
	file  *os.File
	blobs map[string]span
	// size is where the next record goes, and synced how much of that is durable.
	size, synced int64
}

// span is where a blob's record starts, and the length of its bytes.
type span struct {
	offset int64
	length int
}

func (s span) recordSize() int64 { return int64(headerSize + s.length) }

// Open opens or makes the pack at path. It drops whatever follows the last
// whole record.
func Open(path string) (*Pack, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot open the blob store: %w", err)
	}
	p := &Pack{path: path, file: file, blobs: map[string]span{}}
	if err := p.scan(); err != nil {
		file.Close()
		return nil, fmt.Errorf("cannot read the blob store: %w", err)
	}
	return p, nil
}

func (p *Pack) scan() error {
	r := bufio.NewReaderSize(p.file, 64<<10)
	var data []byte
	for {
		var err error
		if data, err = readRecord(r, data); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			break
		} else if err != nil {
			return err
		}
		p.addLocked(config.ContentOf(data).Digest, len(data))
	}
	p.synced = p.size
	// A process that was killed may have left records that are only in the page cache.
	return errors.Join(p.file.Truncate(p.size), p.file.Sync(), syncDir(p.path))
}

// readRecord takes a header that makes no sense for the end of the file.
func readRecord(r io.Reader, buf []byte) ([]byte, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	length := int(binary.BigEndian.Uint32(header[len(marker):]))
	if string(header[:len(marker)]) != marker || length > maxRecord {
		return nil, io.EOF
	}
	if length > cap(buf) {
		buf = make([]byte, length)
	}
	_, err := io.ReadFull(r, buf[:length])
	return buf[:length], err
}

func (p *Pack) addLocked(digest string, length int) {
	s := span{p.size, length}
	p.blobs[digest] = s
	p.size += s.recordSize()
}

// Has reports whether a blob is stored.
func (p *Pack) Has(digest string) bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	_, ok := p.blobs[digest]
	return ok
}

// Get returns a blob, checked against its digest. One that has been damaged is
// forgotten, and is from then on missing like any other: the error wraps
// [fs.ErrNotExist].
func (p *Pack) Get(digest string) ([]byte, error) {
	data, s, err := p.read(digest)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("cannot read blob %.12s: %w", digest, err)
	}
	if err == nil && config.ContentOf(data).Digest == digest {
		return data, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.blobs[digest] == s {
		delete(p.blobs, digest)
	}
	return nil, fmt.Errorf("cannot read blob %.12s, which is damaged in %s: %w", digest, p.path, fs.ErrNotExist)
}

func (p *Pack) read(digest string) ([]byte, span, error) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	s, ok := p.blobs[digest]
	if !ok {
		return nil, s, fs.ErrNotExist
	}
	data := make([]byte, s.length)
	_, err := p.file.ReadAt(data, s.offset+int64(headerSize))
	return data, s, err
}

// Put stores data, whose digest the caller has checked. It is durable after Sync.
func (p *Pack) Put(digest string, data []byte) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, ok := p.blobs[digest]; ok {
		return nil
	}
	record := append(make([]byte, 0, headerSize+len(data)), marker...)
	record = append(binary.BigEndian.AppendUint32(record, uint32(len(data))), data...)
	if _, err := p.file.WriteAt(record, p.size); err != nil {
		return fmt.Errorf("cannot store blob %.12s: %w", digest, err)
	}
	p.addLocked(digest, len(data))
	return nil
}

// Sync makes each stored blob durable. If it cannot, it forgets those that were not.
func (p *Pack) Sync() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.synced == p.size {
		return nil
	}
	if err := p.file.Sync(); err != nil {
		// A second fsync would succeed without having written them.
		for digest, s := range p.blobs {
			if s.offset >= p.synced {
				delete(p.blobs, digest)
			}
		}
		p.size = p.synced
		return fmt.Errorf("cannot store blobs: %w", err)
	}
	p.synced = p.size
	return nil
}

// Prune drops the blobs that keep rejects, once they fill over half of the file.
func (p *Pack) Prune(keep func(digest string) bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	kept := map[string]span{}
	var size int64
	for digest, s := range p.blobs {
		if keep(digest) {
			kept[digest] = s
			size += s.recordSize()
		}
	}
	if p.size <= 2*size+slack {
		return nil
	}
	if err := p.rewriteLocked(kept); err != nil {
		return fmt.Errorf("cannot prune the blob store: %w", err)
	}
	return nil
}

func (p *Pack) rewriteLocked(kept map[string]span) error {
	file, err := os.OpenFile(p.path+".new", os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(file, 64<<10)
	var size int64
	for digest, s := range kept {
		if _, err = io.CopyN(w, io.NewSectionReader(p.file, s.offset, s.recordSize()), s.recordSize()); err != nil {
			break
		}
		kept[digest] = span{size, s.length}
		size += s.recordSize()
	}
	if err = errors.Join(err, w.Flush(), file.Sync()); err == nil {
		err = os.Rename(file.Name(), p.path)
	}
	if err != nil {
		return errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	old := p.file
	p.file, p.blobs, p.size, p.synced = file, kept, size, size
	return errors.Join(syncDir(p.path), old.Close())
}

// Close closes the file. Blobs that were not synced may or may not last.
func (p *Pack) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.file.Close()
}

func syncDir(path string) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
