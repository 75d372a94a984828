package wire

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/blob"
)

// Assemble is the reverse of [Build]. The config reads its contents from store
// when it is asked for them.
func Assemble(store Store, root string) (Bundle, error) {
	blobs := &contents{store: store, named: map[string]stored{}}
	var top *index
	var entries []config.Entry
	err := eachIndex(store, root, 0, func(x *index) error {
		if top == nil {
			top = x
		}
		if len(x.Chunks) > 0 {
			return errors.New("cannot read the config: chunks are listed among its entries")
		}
		for _, e := range x.Entries {
			if n := len(entries); n > 0 && entries[n-1].Path >= e.Path {
				return fmt.Errorf("cannot read the config: entry %.200q is repeated or out of order", e.Path)
			}
			entries = append(entries, e)
		}
		for _, c := range x.contents() {
			blobs.named[c.Digest] = stored{c.Size, x.Large[c.Digest]}
		}
		return nil
	})
	if err != nil {
		return Bundle{}, err
	}
	r, err := blobs.settings(top.Settings)
	if err != nil {
		return Bundle{}, fmt.Errorf("cannot read the config's settings: %w", err)
	}
	r.Name, r.Entries, r.Blobs = top.Name, entries, blobs
	bundle := Bundle{Config: r}
	if top.Policies != nil {
		if bundle.Policies, err = blobs.document(*top.Policies); err != nil {
			return Bundle{}, fmt.Errorf("cannot read the config's policies: %w", err)
		}
	}
	if top.Source != nil {
		if bundle.Source, err = blobs.document(*top.Source); err != nil {
			return Bundle{}, fmt.Errorf("cannot read the config's source: %w", err)
		}
	}
	return bundle, nil
}

// contents opens the contents of one tree.
type contents struct {
	store Store
	named map[string]stored
}

type stored struct {
	size int64
	// chunks is the index of a large content.
	chunks string
}

func (c *contents) settings(name *config.Content) (*config.Resolved, error) {
	if name == nil {
		return nil, errors.New("the root names none")
	}
	data, err := c.document(*name)
	if err != nil {
		return nil, err
	}
	r := new(config.Resolved)
	if err := decodeStrict(data, r); err != nil {
		return nil, err
	}
	if len(r.Entries)+len(r.Unknown) > 0 {
		return nil, errors.New("they hold entries or unfetched parts")
	}
	return r, nil
}

func (c *contents) document(name config.Content) ([]byte, error) {
	if name.Size > maxDocument {
		return nil, fmt.Errorf("%d bytes is over the limit of %d", name.Size, maxDocument)
	}
	return blob.ReadAll(c, name.Digest)
}

// Open implements [config.Blobs].
func (c *contents) Open(digest string) (io.ReadCloser, error) {
	s, ok := c.named[digest]
	if !ok {
		return nil, fmt.Errorf("cannot find content %.12s: %w", digest, fs.ErrNotExist)
	}
	r := &contentReader{store: c.store, digest: digest, left: s.size, hash: sha256.New()}
	if s.chunks == "" {
		r.chunks = []string{digest}
		return io.NopCloser(r), nil
	}
	err := eachIndex(c.store, s.chunks, 1, func(x *index) error {
		r.chunks = append(r.chunks, x.Chunks...)
		if len(x.Entries) > 0 || len(r.chunks) > maxChunkList {
			return fmt.Errorf("cannot read content %.12s: its list of chunks is malformed", digest)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return io.NopCloser(r), nil
}

// contentReader joins chunks, one in memory at a time. It checks the whole
// before it gives out the last chunk, since a caller may never read to the EOF.
type contentReader struct {
	store  Store
	digest string
	chunks []string
	left   int64
	hash   hash.Hash
	chunk  bytes.Reader
	err    error
}

func (r *contentReader) Read(p []byte) (int, error) {
	for r.err == nil && r.chunk.Len() == 0 {
		r.err = r.next()
	}
	if r.err != nil {
		return 0, r.err
	}
	return r.chunk.Read(p)
}

func (r *contentReader) next() error {
	if len(r.chunks) == 0 {
		return io.EOF
	}
	data, err := r.store.Get(r.chunks[0])
	if err != nil {
		return err
	}
	r.chunks, r.left = r.chunks[1:], r.left-int64(len(data))
	r.hash.Write(data)
	last := len(r.chunks) == 0
	if r.left < 0 || last != (r.left == 0) || last && hex.EncodeToString(r.hash.Sum(nil)) != r.digest {
		return fmt.Errorf("cannot read content %.12s: %w", r.digest, errWrongContent)
	}
	r.chunk.Reset(data)
	return nil
}
