package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"

	"github.com/mcagent/mcagent/pkg/config"
)

// joinedBlobs adds to a source the contents that are some of its own end to
// end. They are streamed, so appending to a large file costs no memory.
type joinedBlobs struct {
	source config.Blobs
	parts  map[string][]config.Content
}

func (j *joinedBlobs) add(parts []config.Content) (config.Content, error) {
	if len(parts) == 1 {
		return parts[0], nil
	}
	r := &partsReader{source: j.source, parts: parts}
	defer r.Close()
	h := sha256.New()
	size, err := io.Copy(h, r)
	if err != nil {
		return config.Content{}, err
	}
	whole := config.Content{Digest: hex.EncodeToString(h.Sum(nil)), Size: size}
	if j.parts == nil {
		j.parts = map[string][]config.Content{}
	}
	j.parts[whole.Digest] = parts
	return whole, nil
}

// Open implements [config.Blobs].
func (j *joinedBlobs) Open(digest string) (io.ReadCloser, error) {
	if parts, ok := j.parts[digest]; ok {
		return &partsReader{source: j.source, parts: parts}, nil
	}
	return j.source.Open(digest)
}

// partsReader keeps one part open at a time.
type partsReader struct {
	source config.Blobs
	parts  []config.Content
	open   io.ReadCloser
}

func (r *partsReader) Read(p []byte) (int, error) {
	if r.open == nil {
		if len(r.parts) == 0 {
			return 0, io.EOF
		}
		open, err := r.source.Open(r.parts[0].Digest)
		if err != nil {
			return 0, err
		}
		r.open, r.parts = open, r.parts[1:]
	}
	n, err := r.open.Read(p)
	if errors.Is(err, io.EOF) {
		err = r.Close()
	}
	return n, err
}

func (r *partsReader) Close() error {
	open := r.open
	if r.open = nil; open == nil {
		return nil
	}
	return open.Close()
}
