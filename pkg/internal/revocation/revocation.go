// Package revocation keeps the SSH keys that a host's pool has revoked off that host,
// while the host still has a config that declares them, or works on one.
//
// The host's generations stay as they are, and a note beside them lists the keys.
// [Keeper.Follow] edits the note and the files. The planner reads the note, so that a missing
// key is no drift and no plan adds it. An update that was planned earlier writes and
// checks its files through [Keeper.Withhold]. Neither takes the state's lock to remove a key,
// since an update holds that through a whole drain.
//
// The note forgets a key once the pool has given the host a config without it. From then on the
// history tells: a rollback asks [TakenAway], and puts those keys into the note again.
package revocation

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcagent/mcagent/pkg/internal/filelock"
	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/internal/sshkey"
	"github.com/mcagent/mcagent/pkg/internal/store"
)

const (
	noteFile = "revoked.json"
	// maxEvents bounds the log.
	maxEvents = 100
)

// Note is what a host remembers of revocations.
type Note struct {
	// Source is who has revoked the Keys.
	Source string     `json:"source,omitempty"`
	Keys   sshkey.Set `json:"keys,omitempty"`
	// Log is oldest first.
	Log []Event `json:"log,omitempty"`
}

// add forgets the keys of any other source, since only the one that has revoked a key could ever restore it.
func (n *Note) add(source string, keys sshkey.Set) {
	if n.Source != source {
		n.Source, n.Keys = source, nil
	}
	n.Keys = sshkey.Union(n.Keys, keys)
}

// Event is one edit of one file, outside any update.
type Event struct {
	Time time.Time `json:"time"`
	Path string    `json:"path"`
	// Restored is set if the keys were put back, and not removed.
	Restored bool       `json:"restored,omitempty"`
	Keys     sshkey.Set `json:"keys"`
}

// Read returns a host's note. One that cannot be read counts as empty, so that it holds up
// no update. The daemon then writes it anew from its pool's instructions.
func Read(s *store.Store) Note {
	var n Note
	if s.ReadNote(noteFile, &n) != nil {
		return Note{}
	}
	return n
}

// Lookup gives the planner's fact RevokedKey, which is nil if no key is revoked.
func Lookup(s *store.Store) func(user, fingerprint string) bool {
	keys := Read(s).Keys
	if len(keys) == 0 {
		return nil
	}
	return func(user, fingerprint string) bool { return keys.Has(sshkey.Key{User: user, Fingerprint: fingerprint}) }
}

// Keeper acts on one host's revocations.
type Keeper struct {
	Host  *host.Host
	Store *store.Store
}

// lock keeps a removal and an update's write apart, also across processes. It locks
// the state's directory itself. A host that has none has no keys of ours either.
func (k Keeper) lock() (unlock func(), err error) {
	dir, err := os.Open(k.Store.Path())
	if errors.Is(err, fs.ErrNotExist) {
		return func() {}, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot lock the revoked SSH keys: %w", err)
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(dir.Fd()), unix.LOCK_EX)
	}
	if err != nil {
		_ = dir.Close()
		return nil, fmt.Errorf("cannot lock the revoked SSH keys: %w", err)
	}
	return func() { _ = filelock.Release(dir) }, nil
}
