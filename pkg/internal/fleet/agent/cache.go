package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/mcagent/mcagent/pkg/internal/atomicfile"
	"github.com/mcagent/mcagent/pkg/internal/blob"
	"github.com/mcagent/mcagent/pkg/internal/fleet/wire"
	"github.com/mcagent/mcagent/pkg/internal/member"
	"github.com/mcagent/mcagent/pkg/internal/secret"
)

// Cache is what a host keeps of its server's resources. [blob.Store] describes
// the methods for blobs.
type Cache interface {
	wire.Store
	Put(digest string, data []byte) error
	Sync() error
	Prune(keep func(digest string) bool) error
	Seal() error

	// Manifest returns the last one that was set, or the zero value.
	Manifest() (wire.Manifest, error)
	// SetManifest returns once m is durable.
	SetManifest(m wire.Manifest) error
	// Instructions and SetInstructions do the same for those.
	Instructions() (member.Instructions, error)
	SetInstructions(i member.Instructions) error
}

// DiskCache is a [Cache] in a directory.
type DiskCache struct {
	*blob.Store
	manifestPath, instructionsPath string
}

// OpenCache opens or makes the cache in dir. It is sealed like the host's state, since
// it may have the text of a file from before that became a secret.
func OpenCache(dir string, key secret.StateKey) (*DiskCache, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the cache of the server's resources: %w", err)
	}
	blobs := &blob.Store{Dir: dir, Key: key, Slack: 1 << 20}
	if err := blobs.Load(); err != nil {
		return nil, fmt.Errorf("cannot read the cache of the server's resources: %w", err)
	}
	return &DiskCache{blobs, filepath.Join(dir, "manifest.json"), filepath.Join(dir, "instructions.json")}, nil
}

// Manifest implements [Cache].
func (c *DiskCache) Manifest() (wire.Manifest, error) {
	data, err := os.ReadFile(c.manifestPath)
	if errors.Is(err, fs.ErrNotExist) {
		return wire.Manifest{}, nil
	} else if err != nil {
		return wire.Manifest{}, err
	}
	return wire.ParseManifest(data)
}

// SetManifest implements [Cache].
func (c *DiskCache) SetManifest(m wire.Manifest) error {
	return atomicfile.Write(c.manifestPath, m.Marshal(), 0o600)
}

// Instructions implements [Cache].
func (c *DiskCache) Instructions() (member.Instructions, error) {
	data, err := os.ReadFile(c.instructionsPath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return member.Instructions{}, err
	}
	return member.Decode[member.Instructions](data)
}

// SetInstructions implements [Cache].
func (c *DiskCache) SetInstructions(i member.Instructions) error {
	return atomicfile.Write(c.instructionsPath, member.Encode(i), 0o600)
}
