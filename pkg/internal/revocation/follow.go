package revocation

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/sshkey"
	"github.com/mcagent/mcagent/pkg/internal/store"
)

// Request is what a source asks of a host. A key that it does not name stays as it is, so
// that a source which is down, or has lost its records, brings no key back.
type Request struct {
	Source          string
	Revoke, Restore sshkey.Set
	Now             time.Time
}

// Result says where a host stands after [Keeper.Follow], also after one that failed.
type Result struct {
	// Revoked has the keys that the host keeps out.
	Revoked sshkey.Set
	// UsersWithoutKeys are those of whom each declared key is revoked.
	UsersWithoutKeys []string
	// Events are the edits of this call, and Changed says that there were any or that Revoked has changed.
	Events  []Event
	Changed bool
}

// Follow takes each revoked key off the host, and puts back the ones to restore. It can be
// repeated, and an error in one file holds up no other. A key is not restored during an update,
// which was planned without it: call Follow again when that has ended.
func (k Keeper) Follow(request Request) (Result, error) {
	if len(request.Revoke) == 0 && len(Read(k.Store).Keys) == 0 {
		return Result{}, nil
	}
	unlock, err := k.lock()
	if err != nil {
		return Result{}, err
	}
	defer unlock()
	f := follower{Keeper: k, Request: request, note: Read(k.Store)}
	before := f.note.Keys
	f.note.add(request.Source, request.Revoke)
	// The note comes first, so that nothing writes a key again after a crash. If it
	// cannot be written, as on a full disk, the keys are removed all the same.
	err = errors.Join(k.Store.WriteNote(noteFile, f.note), f.removeAll(), f.restoreAll(), f.forget())
	f.note.Log = append(f.note.Log, f.Events...)
	f.note.Log = f.note.Log[max(0, len(f.note.Log)-maxEvents):]
	f.Revoked, f.Changed = f.note.Keys, len(f.Events) > 0 || !slices.Equal(before, f.note.Keys)
	if saveErr := k.Store.WriteNote(noteFile, f.note); err == nil {
		err = saveErr
	}
	return f.Result, err
}

// follower is one call of Follow.
type follower struct {
	Keeper
	Request
	Result
	note Note
}

func (f *follower) removeAll() error {
	state, err := f.Store.Load()
	if err != nil {
		return err
	}
	files, err := f.filesOf(written(state)...)
	if err != nil {
		return err
	}
	var errs []error
	for _, file := range files {
		removed, err := f.remove(file, f.note.Keys.Minus(f.Restore.Minus(f.Revoke)))
		errs = append(errs, f.record(file, removed, false, err))
	}
	declared := keysOf(files)
	left := declared.Minus(f.note.Keys)
	for _, k := range declared {
		if !slices.ContainsFunc(left, func(other sshkey.Key) bool { return other.User == k.User }) {
			f.UsersWithoutKeys = append(f.UsersWithoutKeys, k.User)
		}
	}
	f.UsersWithoutKeys = slices.Compact(f.UsersWithoutKeys)
	return errors.Join(errs...)
}

func (f *follower) restoreAll() error {
	wanted := f.note.Keys.Only(f.Restore.Has).Minus(f.Revoke)
	if len(wanted) == 0 {
		return nil
	}
	unlock, err := f.tryStateLock()
	if errors.Is(err, store.ErrLocked) {
		return nil
	} else if err != nil {
		return err
	}
	defer unlock()
	state, err := f.Store.Load()
	if err != nil || state.Open != nil && state.Open.TreeDirty {
		return err
	}
	files, err := f.filesOf(state.Current())
	if err != nil {
		return err
	}
	var done sshkey.Set
	for _, file := range files {
		restored, err := f.restore(file, wanted.Minus(done), f.note.Keys)
		if err := f.record(file, restored, true, err); err != nil {
			return err
		}
		done = sshkey.Union(done, restored)
	}
	f.note.Keys = f.note.Keys.Minus(wanted)
	f.UsersWithoutKeys = slices.DeleteFunc(f.UsersWithoutKeys, func(user string) bool {
		return slices.ContainsFunc(done, func(k sshkey.Key) bool { return k.User == user })
	})
	// The next holder of the state's lock must plan with the keys.
	return f.Store.WriteNote(noteFile, f.note)
}

// forget drops each key that is no longer named, and that no generation since the source's last one declares.
func (f *follower) forget() error {
	if unneeded, err := f.unneeded(); err != nil || len(unneeded) == 0 {
		return err
	}
	// The lock's holder may be a rollback that has noted its keys, and has yet to open its update.
	unlock, err := f.tryStateLock()
	if errors.Is(err, store.ErrLocked) {
		return nil
	} else if err != nil {
		return err
	}
	defer unlock()
	unneeded, err := f.unneeded()
	f.note.Keys = f.note.Keys.Minus(unneeded)
	return err
}

func (f *follower) unneeded() (sshkey.Set, error) {
	unnamed := f.note.Keys.Minus(f.Revoke)
	if len(unnamed) == 0 {
		return nil, nil
	}
	state, err := f.Store.Load()
	if err != nil || state.Open != nil {
		return nil, err
	}
	declared, err := declaredBy(f.Store, sinceLastFrom(state, f.Source)...)
	if err != nil {
		return nil, err
	}
	return unnamed.Minus(declared.Keys), nil
}

// tryStateLock does not wait, since the lock's holder may be waiting for ours.
func (f *follower) tryStateLock() (unlock func(), err error) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	return f.Store.Lock(ended)
}

// record notes an edit that has worked, and passes on the error of one that has not.
func (f *follower) record(file keyFile, keys sshkey.Set, restored bool, err error) error {
	if err == nil && len(keys) > 0 {
		f.Events = append(f.Events, Event{Time: f.Now.UTC(), Path: file.path, Restored: restored, Keys: keys})
	}
	return err
}
