package wire

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/mcagent/mcagent/pkg/config"
)

// maxGroup bounds the items of one index. A group has 16 on average.
const maxGroup = 64

// Build cuts a bundle into blobs, hands each to put, and returns the root.
// put must not keep data, and may be given the same blob twice.
//
// Where an index ends depends on the names in it and not on their position, so
// an edit, an addition or a removal changes one index at each level.
func Build(bundle Bundle, put func(digest string, data []byte) error) (string, error) {
	r := bundle.Config
	if len(r.Unknown) > 0 {
		return "", fmt.Errorf("cannot send a config that lacks %s", r.Unknown[0])
	}
	rest := *r
	// Ignored is for the server's next render. An older host would refuse the field.
	rest.Name, rest.Entries, rest.Ignored = "", nil, nil
	settings, err := json.Marshal(rest)
	if err != nil {
		return "", err
	}
	documents := config.MemBlobs{}
	root := &index{Name: r.Name, Settings: new(documents.Add(settings))}
	if len(bundle.Policies) > 0 {
		root.Policies = new(documents.Add(bundle.Policies))
	}
	if len(bundle.Source) > 0 {
		root.Source = new(documents.Add(bundle.Source))
		for _, key := range slices.Sorted(maps.Keys(r.Pins.Files)) {
			root.Downloads = append(root.Downloads, r.Pins.Files[key])
		}
	}

	b := &builder{put: put, contents: config.ChainBlobs(documents, r.Blobs)}
	keys := make([]key, len(r.Entries))
	for i := range r.Entries {
		keys[i] = sha256.Sum256([]byte(r.Entries[i].Path))
	}
	root.Indexes, err = b.levels(keys, func(from, to int) *index { return &index{Entries: r.Entries[from:to]} })
	if err != nil {
		return "", err
	}
	return b.index(root)
}

type builder struct {
	put      func(digest string, data []byte) error
	contents config.Blobs
}

// key decides whether an item ends its group: byte n does so at level n.
type key = [sha256.Size]byte

// levels stores the items that keys stand for in leaves, and indexes above those
// until one group is left, which it returns.
func (b *builder) levels(keys []key, group func(from, to int) *index) ([]string, error) {
	for level := 0; ; level++ {
		var digests []string
		var lastKeys []key
		from := 0
		for i, k := range keys {
			if size := i + 1 - from; i < len(keys)-1 && size < maxGroup && (size < 2 || k[level]%16 != 0) {
				continue
			}
			digest, err := b.index(group(from, i+1))
			if err != nil {
				return nil, err
			}
			digests, lastKeys, from = append(digests, digest), append(lastKeys, k), i+1
		}
		if len(digests) <= maxGroup/4 {
			return digests, nil
		}
		keys, group = lastKeys, func(from, to int) *index { return &index{Indexes: digests[from:to]} }
	}
}

// index stores x and the contents that it names.
func (b *builder) index(x *index) (string, error) {
	for _, c := range x.contents() {
		if err := b.content(x, c); err != nil {
			return "", fmt.Errorf("cannot store content %.12s: %w", c.Digest, err)
		}
	}
	data, err := json.Marshal(x)
	if err != nil {
		return "", err
	}
	if len(data) > MaxBlob {
		return "", fmt.Errorf("cannot send an index of %d bytes: the limit is %d", len(data), MaxBlob)
	}
	digest := config.ContentOf(data).Digest
	return digest, b.put(digest, data)
}

var errWrongContent = errors.New("the bytes do not match their digest")

func (b *builder) content(parent *index, c config.Content) error {
	r, err := b.contents.Open(c.Digest)
	if err != nil {
		return err
	}
	defer r.Close()
	if c.Size <= MaxChunk {
		data := make([]byte, c.Size)
		if _, err := io.ReadFull(r, data); err != nil {
			return err
		}
		if config.ContentOf(data) != c {
			return errWrongContent
		}
		return b.put(c.Digest, data)
	}
	chunks, err := b.chunks(r, c.Digest)
	if err != nil {
		return err
	}
	if parent.Large == nil {
		parent.Large = map[string]string{}
	}
	parent.Large[c.Digest] = chunks
	return nil
}

// chunks stores a large content and returns the index of its chunks.
func (b *builder) chunks(r io.Reader, digest string) (string, error) {
	whole := sha256.New()
	s := bufio.NewScanner(io.TeeReader(r, whole))
	s.Buffer(make([]byte, 2*MaxChunk), 2*MaxChunk)
	s.Split(splitChunk)
	var keys []key
	var digests []string
	for s.Scan() {
		sum := sha256.Sum256(s.Bytes())
		keys, digests = append(keys, sum), append(digests, hex.EncodeToString(sum[:]))
		if err := b.put(digests[len(digests)-1], s.Bytes()); err != nil {
			return "", err
		}
	}
	if err := s.Err(); err != nil {
		return "", err
	}
	if hex.EncodeToString(whole.Sum(nil)) != digest {
		return "", errWrongContent
	}
	top, err := b.levels(keys, func(from, to int) *index { return &index{Chunks: digests[from:to]} })
	if err != nil {
		return "", err
	}
	return b.index(&index{Indexes: top})
}

// splitChunk ends a chunk where a hash of the last 64 bytes has 16 zero bits, so
// that bytes inserted into a file leave the later chunks as they were.
func splitChunk(data []byte, atEOF bool) (int, []byte, error) {
	const minChunk = 16 << 10
	if len(data) == 0 || len(data) < MaxChunk && !atEOF {
		return 0, nil, nil
	}
	data = data[:min(len(data), MaxChunk)]
	var h uint64
	for i := minChunk; i < len(data); i++ {
		mixed := (uint64(data[i]) + 1) * 0x9e3779b97f4a7c15
		h = h<<1 + (mixed^mixed>>29)*0xbf58476d1ce4e5b9
		if h>>48 == 0 {
			return i + 1, data[:i+1], nil
		}
	}
	return len(data), data, nil
}
