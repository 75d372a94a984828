package store

import (
	"bytes"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/mcagent/mcagent/pkg/internal/atomicfile"
)

// reserveFiles hold room for the state. It takes two, since the first to be used
// trades places with a state file that has no room to spare.
var reserveFiles = []string{"reserve", "reserve.2"}

const reserveSize = 128 << 10

// Reserve sets aside room for the journal, so that a disk that fills in the
// middle of an update does not keep it from being rolled back.
func (s *Store) Reserve() error {
	for _, name := range reserveFiles {
		f, err := os.OpenFile(s.Path(name), os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		err = unix.Fallocate(int(f.Fd()), 0, 0, reserveSize)
		if _ = f.Close(); isFull(err) {
			return &os.PathError{Op: "cannot make room in", Path: s.dir, Err: err}
		}
	}
	return nil
}

// saveInReserve replaces the state on a full disk. It frees no block if it can
// help it, since whatever has filled the disk would take that at once.
func (s *Store) saveInReserve(data []byte) error {
	for _, name := range reserveFiles {
		if s.swapIn(s.Path(name), data) == nil {
			return atomicfile.SyncDir(s.dir)
		}
	}
	// Some file systems cannot exchange two names, or overwrite in place.
	var err error
	for _, name := range reserveFiles {
		_ = os.Remove(s.Path(name))
		if err = atomicfile.Write(s.Path(StateFile), data, 0o600); !isFull(err) {
			break
		}
	}
	return err
}

// swapIn overwrites a reserve with the state, padded to its size, and makes it
// trade places with the state file. That one is then the next reserve.
func (s *Store) swapIn(reserve string, data []byte) error {
	f, err := os.OpenFile(reserve, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	info, err := f.Stat()
	if err == nil && info.Size() < int64(len(data)) {
		err = unix.ENOSPC
	} else if err == nil {
		_, err = f.Write(append(bytes.Repeat([]byte(" "), int(info.Size())-len(data)), data...))
	}
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return unix.Renameat2(unix.AT_FDCWD, reserve, unix.AT_FDCWD, s.Path(StateFile), unix.RENAME_EXCHANGE)
}

func isFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }
