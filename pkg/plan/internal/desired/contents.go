package desired

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
)

// contentOf gives a file's whole contents. first is what the file had, which an
// entry with no contents of its own keeps. That is how state format 1 appended to
// a host's file; today [State.appendLines] does it wherever it can read the lines.
func (s *State) contentOf(e *config.Entry, first config.Content) (config.Content, error) {
	if e.Content != nil {
		first = *e.Content
	} else if first.Size == 0 {
		first = s.Contents.Add(nil)
	}
	if len(e.Append) == 0 {
		return first, nil
	}
	parts := append([]config.Content{first}, e.Append...)
	if slices.ContainsFunc(parts, func(c config.Content) bool { return c.Digest == "" }) {
		return config.Content{Unfetched: fmt.Sprint(parts)}, nil
	}
	if e.Content == nil && first.Size > 0 {
		var err error
		if parts, err = s.withoutPresent(parts); err != nil {
			return config.Content{}, err
		}
	}
	return s.joined.add(parts)
}

// withoutPresent leaves out the later parts that the first already has.
func (s *State) withoutPresent(parts []config.Content) ([]config.Content, error) {
	texts := make([][]byte, len(parts))
	for i, part := range parts {
		var err error
		if texts[i], err = s.ReadContent(part); err != nil {
			return nil, err
		}
	}
	kept := parts[:1]
	if !hasFragment(texts[0], bytes.Join(texts[1:], nil)) {
		for i, part := range parts[1:] {
			if !hasFragment(texts[0], texts[i+1]) {
				kept = append(kept, part)
			}
		}
	}
	return kept, nil
}

// hasFragment reports whether text has a fragment as whole lines, so that
// "#a=1" does not pass for "a=1". An append to an unfinished line leaves the
// fragment in the middle of a line, so that also counts at the very end of text,
// unless the fragment is exactly one line.
func hasFragment(text, fragment []byte) bool {
	line, rest, ended := bytes.Cut(fragment, []byte("\n"))
	if len(fragment) == 0 || bytes.HasSuffix(text, fragment) && (!ended || len(rest) > 0) {
		return true
	}
	if len(line) > 0 {
		fragment = slices.Concat([]byte("\n"), fragment)
	}
	if fragment[len(fragment)-1] != '\n' {
		fragment = slices.Concat(fragment, []byte("\n"))
	}
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = slices.Concat(text, []byte("\n"))
	}
	return bytes.HasPrefix(text, fragment[1:]) && len(fragment) > 1 || bytes.Contains(text, fragment)
}

// ReadContent gives contents that a config, the ledger or an inspected file names.
func (s *State) ReadContent(c config.Content) ([]byte, error) {
	if c.Size > hostview.MaxRead {
		return nil, fmt.Errorf("it is larger than %d MiB", hostview.MaxRead>>20)
	}
	r, err := s.After.Blobs.Open(c.Digest)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

// joinedBlobs adds to a source the concatenations of some of its contents. They
// are streamed, so appending to a large file costs no memory.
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
