package wire

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
)

const (
	// MaxChunk is the most content that travels in one blob.
	MaxChunk = 256 << 10
	// MaxBlob bounds each blob, so that a response stays well within the 4 MiB
	// that a gRPC client accepts by default.
	MaxBlob = 2 << 20

	maxDepth     = 24
	maxDocument  = 256 << 20
	maxChunkList = 1 << 20
)

// Bundle is what a manifest leads to.
type Bundle struct {
	Config *config.Resolved
	// Policies is the text of the policy documents that go with the config.
	Policies []byte
	// Source is set for a Config with HostInputs, which stays on the server. It is the
	// MachineConfig that each host's own is resolved from.
	Source []byte
}

// Store holds blobs by their SHA-256 digest.
type Store interface {
	Has(digest string) bool
	// Get returns an error that wraps fs.ErrNotExist for a blob it lacks.
	Get(digest string) ([]byte, error)
}

// index is a blob that names other blobs. The root has the fields up to
// Indexes. Each other index has one of Indexes, Entries and Chunks.
type index struct {
	Name string `json:"name,omitempty"`
	// Settings is the JSON of the config less its name and entries.
	Settings *config.Content `json:"settings,omitempty"`
	Policies *config.Content `json:"policies,omitempty"`
	// Source and Downloads are only in a root that stays on the server. Downloads has
	// each remote file that any host may need.
	Source    *config.Content  `json:"source,omitempty"`
	Downloads []config.Content `json:"downloads,omitempty"`

	Indexes []string       `json:"indexes,omitempty"`
	Entries []config.Entry `json:"entries,omitempty"`
	Chunks  []string       `json:"chunks,omitempty"`

	// Large maps each content named here that is over MaxChunk to the index of
	// its chunks. Any other content is the blob of the same digest.
	Large map[string]string `json:"large,omitempty"`
}

// ref is one index's mention of a blob.
type ref struct {
	digest  string
	isIndex bool
}

func loadIndex(store Store, digest string) (*index, error) {
	data, err := store.Get(digest)
	if err != nil {
		return nil, err
	}
	x, err := parseIndex(data)
	if err != nil {
		return nil, fmt.Errorf("cannot read index %.12s: %w", digest, err)
	}
	return x, nil
}

func parseIndex(data []byte) (*index, error) {
	x := new(index)
	if err := decodeStrict(data, x); err != nil {
		return nil, err
	}
	if x.Settings == nil && len(x.Indexes)+len(x.Entries)+len(x.Chunks) == 0 {
		return nil, errors.New("it is empty")
	}
	for i := range x.Entries {
		if err := checkEntry(&x.Entries[i]); err != nil {
			return nil, fmt.Errorf("entry %.200q: %w", x.Entries[i].Path, err)
		}
	}
	for _, c := range x.contents() {
		if _, large := x.Large[c.Digest]; !isDigest(c.Digest) || c.Size < 0 || large != (c.Size > MaxChunk) {
			return nil, fmt.Errorf("content %.12q has a bad digest, size or list of chunks", c.Digest)
		}
	}
	for _, r := range x.refs() {
		if !isDigest(r.digest) {
			return nil, fmt.Errorf("%.12q is not a SHA-256 digest", r.digest)
		}
	}
	return x, nil
}

func checkEntry(e *config.Entry) error {
	switch e.Type {
	case config.File, config.Directory, config.Symlink, config.Hardlink, config.Absent, config.Deleted:
	default:
		return fmt.Errorf("type %.20q is unknown", e.Type)
	}
	if !path.IsAbs(e.Path) || path.Clean(e.Path) != e.Path || strings.ContainsRune(e.Path, 0) {
		return errors.New("the path is not absolute and clean")
	}
	if e.Mode != nil && *e.Mode > 0o7777 {
		return fmt.Errorf("mode %#o is out of range", *e.Mode)
	}
	return nil
}

// contents lists the contents that x itself names.
func (x *index) contents() []config.Content {
	var list []config.Content
	add := func(c *config.Content) {
		if c != nil {
			list = append(list, *c)
		}
	}
	add(x.Settings)
	add(x.Policies)
	add(x.Source)
	list = append(list, x.Downloads...)
	for i := range x.Entries {
		add(x.Entries[i].Content)
		list = append(list, x.Entries[i].Append...)
	}
	return list
}

// refs lists the blobs one step below x.
func (x *index) refs() []ref {
	var list []ref
	for _, d := range x.Indexes {
		list = append(list, ref{d, true})
	}
	for _, d := range x.Chunks {
		list = append(list, ref{d, false})
	}
	for _, c := range x.contents() {
		if chunks, ok := x.Large[c.Digest]; ok {
			list = append(list, ref{chunks, true})
		} else {
			list = append(list, ref{c.Digest, false})
		}
	}
	return list
}
