package store

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
)

// A pack is its blobs end to end, then an index of each one's digest, offset
// and size, then the number of blobs and the magic. One file and one flush for
// all of an update's contents is what makes a large config cheap.
const (
	packMagic   = "mcpack1\n"
	indexEntry  = sha256.Size + 16
	trailerSize = 8 + len(packMagic)
)

type key [sha256.Size]byte

func parseKey(digest string) (key, error) {
	var k key
	if len(digest) == 2*len(k) {
		if _, err := hex.Decode(k[:], []byte(digest)); err == nil {
			return k, nil
		}
	}
	return k, fmt.Errorf("no content has the digest %q: %w", digest, fs.ErrNotExist)
}

func (k key) String() string { return hex.EncodeToString(k[:]) }

type extent struct{ offset, size int64 }

// Pack is an open pack file. It is a config.Blobs.
type Pack struct {
	file  *os.File
	index map[key]extent
	// last is the blob that was added last.
	last key
	size int64
}

// OpenPack reads a pack's index.
func OpenPack(path string) (*Pack, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	p := &Pack{file: f}
	if err := p.readIndex(); err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return p, nil
}

// Each number is checked against the file's size after its conversion.
func (p *Pack) readIndex() error {
	info, err := p.file.Stat()
	if err != nil {
		return err
	}
	var trailer [trailerSize]byte
	end := info.Size() - int64(trailerSize)
	if _, err := p.file.ReadAt(trailer[:], end); err != nil || string(trailer[8:]) != packMagic {
		return ErrDamaged
	}
	count := int64(binary.BigEndian.Uint64(trailer[:]))
	if count < 0 || count > end/indexEntry {
		return ErrDamaged
	}
	p.size = end - count*indexEntry
	raw := make([]byte, count*indexEntry)
	if _, err := p.file.ReadAt(raw, p.size); err != nil {
		return err
	}
	p.index = make(map[key]extent, count)
	for ; len(raw) > 0; raw = raw[indexEntry:] {
		e := extent{int64(binary.BigEndian.Uint64(raw[32:])), int64(binary.BigEndian.Uint64(raw[40:]))}
		if e.offset < 0 || e.size < 0 || e.size > p.size-e.offset {
			return ErrDamaged
		}
		p.last = key(raw)
		p.index[p.last] = e
	}
	return nil
}

// Last is the digest of the blob that was added last.
func (p *Pack) Last() string { return p.last.String() }

// Close closes the file.
func (p *Pack) Close() error { return p.file.Close() }

// Open gives a blob. Reading it ends in ErrDamaged if it is not what was stored.
func (p *Pack) Open(digest string) (io.ReadCloser, error) {
	k, err := parseKey(digest)
	if err != nil {
		return nil, err
	}
	if _, ok := p.index[k]; !ok {
		return nil, fmt.Errorf("%s lacks a content: %w", p.file.Name(), fs.ErrNotExist)
	}
	return p.open(k), nil
}

func (p *Pack) open(k key) io.ReadCloser {
	e := p.index[k]
	return &checkedReader{r: io.NewSectionReader(p.file, e.offset, e.size), sum: sha256.New(), want: k, name: p.file.Name()}
}

type checkedReader struct {
	r    io.Reader
	sum  hash.Hash
	want key
	name string
}

func (c *checkedReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	c.sum.Write(p[:n])
	if err == io.EOF && key(c.sum.Sum(nil)) != c.want {
		return n, fmt.Errorf("%s: %w", c.name, ErrDamaged)
	}
	return n, err
}

func (*checkedReader) Close() error { return nil }

// PackWriter writes a pack.
type PackWriter struct {
	out *bufio.Writer
	sum hash.Hash
	// both writes to out and to sum.
	both   io.Writer
	offset int64
	index  []byte
	has    map[key]bool
	buf    []byte
}

// NewPackWriter begins a pack.
func NewPackWriter(w io.Writer) *PackWriter {
	out, sum := bufio.NewWriterSize(w, 128<<10), sha256.New()
	return &PackWriter{out: out, sum: sum, both: io.MultiWriter(out, sum), has: map[key]bool{}, buf: make([]byte, 64<<10)}
}

// Add appends what r holds, and gives its digest.
func (w *PackWriter) Add(r io.Reader) (string, error) {
	w.sum.Reset()
	// The wrapper hides a WriteTo, which would allocate a buffer of its own.
	size, err := io.CopyBuffer(w.both, struct{ io.Reader }{r}, w.buf)
	if err != nil {
		return "", err
	}
	return w.added(key(w.sum.Sum(w.buf[:0])), size), nil
}

// addKnown is Add for data that has just been hashed.
func (w *PackWriter) addKnown(k key, data []byte) (string, error) {
	if _, err := w.out.Write(data); err != nil {
		return "", err
	}
	return w.added(k, int64(len(data))), nil
}

// Offsets and sizes are never negative.
func (w *PackWriter) added(k key, size int64) string {
	w.index = append(w.index, k[:]...)
	w.index = binary.BigEndian.AppendUint64(w.index, uint64(w.offset))
	w.index = binary.BigEndian.AppendUint64(w.index, uint64(size))
	w.offset += size
	w.has[k] = true
	return k.String()
}

// Finish writes the index. It does not flush the file to disk.
func (w *PackWriter) Finish() error {
	trailer := binary.BigEndian.AppendUint64(w.index, uint64(len(w.index)/indexEntry)) // A length.
	if _, err := w.out.Write(append(trailer, packMagic...)); err != nil {
		return err
	}
	return w.out.Flush()
}
