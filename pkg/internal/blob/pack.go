package blob

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/secret"
)

// A pack is its blobs end to end, then an index of each one's digest, offset
// and size, then the number of blobs and the magic. One file and one flush for
// all of an update's contents is what makes a large config cheap.
const (
	packMagic   = "mcpack1\n"
	indexEntry  = sha256.Size + 16
	trailerSize = 8 + len(packMagic)
)

// Key is a digest in its binary form.
type Key [sha256.Size]byte

// ParseKey decodes a digest. Its error wraps fs.ErrNotExist, as no blob can have a malformed one.
func ParseKey(digest string) (Key, error) {
	var k Key
	if len(digest) == 2*len(k) {
		if _, err := hex.Decode(k[:], []byte(digest)); err == nil {
			return k, nil
		}
	}
	return k, fmt.Errorf("no content has the digest %q: %w", digest, fs.ErrNotExist)
}

func (k Key) String() string { return hex.EncodeToString(k[:]) }

type extent struct{ offset, size int64 }

// Pack is an open pack file. It is a config.Blobs.
type Pack struct {
	file *os.File
	// data is the file, or else what it has sealed.
	data   *io.SectionReader
	sealed bool
	index  map[Key]extent
	// last is the blob that was added last.
	last Key
	// size is that of the blobs together.
	size int64
}

// OpenPack reads a pack's index.
func OpenPack(path string) (*Pack, error) { return openFile(path, (*Pack).readIndex) }

func openFile(path string, readIndex func(*Pack) error) (*Pack, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	p := &Pack{file: f}
	info, err := f.Stat()
	if err == nil {
		p.data = io.NewSectionReader(f, 0, info.Size())
		err = readIndex(p)
	}
	if err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return p, nil
}

// unseal has a sealed pack read through its key. A pack in clear begins like
// a sealed one if its first blob is an age file, so its end decides.
func (p *Pack) unseal(key secret.StateKey) (err error) {
	head, tail := make([]byte, len(secret.Header)), make([]byte, len(packMagic))
	// What cannot be read here, readIndex reports.
	_, _ = p.data.ReadAt(head, 0)
	_, _ = p.data.ReadAt(tail, p.data.Size()-int64(len(tail)))
	if p.sealed = secret.IsSealed(head) && string(tail) != packMagic; p.sealed {
		p.data, err = key.Open(p.file, p.data.Size())
	}
	return err
}

// readIndex checks each number against the size of the file.
func (p *Pack) readIndex() error {
	var trailer [trailerSize]byte
	end := p.data.Size() - int64(trailerSize)
	if n, _ := p.data.ReadAt(trailer[:], end); n < trailerSize || string(trailer[8:]) != packMagic {
		return ErrDamaged
	}
	count := int64(binary.BigEndian.Uint64(trailer[:]))
	if count < 0 || count > end/indexEntry {
		return ErrDamaged
	}
	p.size = end - count*indexEntry
	raw := make([]byte, count*indexEntry)
	if _, err := p.data.ReadAt(raw, p.size); err != nil {
		return err
	}
	p.index = make(map[Key]extent, count)
	for ; len(raw) > 0; raw = raw[indexEntry:] {
		e := extent{int64(binary.BigEndian.Uint64(raw[32:])), int64(binary.BigEndian.Uint64(raw[40:]))}
		if e.offset < 0 || e.size < 0 || e.size > p.size-e.offset {
			return ErrDamaged
		}
		p.last = Key(raw)
		p.index[p.last] = e
	}
	return nil
}

// Last is the digest of the blob that was added last.
func (p *Pack) Last() string { return p.last.String() }

// Close closes the file.
func (p *Pack) Close() error { return p.file.Close() }

// Open returns a blob. Reading it ends in ErrDamaged if it is not what was stored.
func (p *Pack) Open(digest string) (io.ReadCloser, error) {
	k, err := ParseKey(digest)
	if err != nil {
		return nil, err
	}
	if _, ok := p.index[k]; !ok {
		return nil, fmt.Errorf("%s lacks a content: %w", p.file.Name(), fs.ErrNotExist)
	}
	return p.reader(k), nil
}

func (p *Pack) reader(k Key) *reader {
	e := p.index[k]
	return &reader{pack: p, key: k, section: io.NewSectionReader(p.data, e.offset, e.size), sum: sha256.New()}
}

// reader reads one blob, and checks it at its end.
type reader struct {
	pack    *Pack
	key     Key
	section *io.SectionReader
	sum     hash.Hash
}

func (r *reader) Read(p []byte) (int, error) {
	n, err := r.section.Read(p)
	r.sum.Write(p[:n])
	if errors.Is(err, io.EOF) {
		err = cmp.Or(r.verify(), io.EOF)
	}
	return n, err
}

func (r *reader) verify() error {
	if Key(r.sum.Sum(nil)) != r.key {
		return fmt.Errorf("%s: %w", r.pack.file.Name(), ErrDamaged)
	}
	return nil
}

func (*reader) Close() error { return nil }

// ErrChanged means that a content is no longer what its digest says.
var ErrChanged = errors.New("it changed while it was being read")

// PackWriter writes a pack, with each blob once. It cannot be used after an error.
type PackWriter struct {
	out    *bufio.Writer
	offset int64
	index  []byte
	has    map[Key]bool
	// These serve each copy, since a config may have thousands of small files.
	sum       hash.Hash
	outAndSum io.Writer
	buf       []byte
}

// NewPackWriter begins a pack.
func NewPackWriter(w io.Writer) *PackWriter {
	out, sum := bufio.NewWriterSize(w, 128<<10), sha256.New()
	return &PackWriter{out: out, has: map[Key]bool{}, sum: sum, outAndSum: io.MultiWriter(out, sum), buf: make([]byte, 64<<10)}
}

// Put appends data, whose digest the caller has checked.
func (w *PackWriter) Put(digest string, data []byte) error {
	k, err := ParseKey(digest)
	if err != nil || w.has[k] {
		return err
	}
	w.addToIndex(k, int64(len(data)))
	_, err = w.out.Write(data)
	return err
}

// Copy appends a blob from elsewhere. It fails with ErrChanged if what it reads has another digest.
func (w *PackWriter) Copy(digest string, from config.Blobs) error {
	k, err := ParseKey(digest)
	if err != nil || w.has[k] {
		return err
	}
	r, err := from.Open(digest)
	if err != nil {
		return err
	}
	defer r.Close()
	return w.copy(k, r)
}

func (w *PackWriter) copy(k Key, r io.Reader) error {
	w.sum.Reset()
	// The wrapper hides a WriteTo, which would allocate a buffer of its own.
	size, err := io.CopyBuffer(w.outAndSum, struct{ io.Reader }{r}, w.buf)
	if err == nil && Key(w.sum.Sum(w.buf[:0])) != k {
		err = ErrChanged
	}
	w.addToIndex(k, size)
	return err
}

func (w *PackWriter) addToIndex(k Key, size int64) {
	w.index = append(w.index, k[:]...)
	w.index = binary.BigEndian.AppendUint64(w.index, uint64(w.offset))
	w.index = binary.BigEndian.AppendUint64(w.index, uint64(size))
	w.offset += size
	w.has[k] = true
}

// Finish writes the index. It does not flush the file to disk.
func (w *PackWriter) Finish() error {
	trailer := binary.BigEndian.AppendUint64(w.index, uint64(len(w.index)/indexEntry))
	if _, err := w.out.Write(append(trailer, packMagic...)); err != nil {
		return err
	}
	return w.out.Flush()
}
