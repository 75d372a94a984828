package store

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const (
	reserveFile = "reserve"
	reserveSize = 256 << 10
)

// Reserve sets aside room for the journal, so that a disk that fills in the
// middle of an update does not keep it from being rolled back.
func (s *Store) Reserve() error {
	f, err := os.OpenFile(s.Path(reserveFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if err := unix.Fallocate(int(f.Fd()), 0, 0, reserveSize); isFull(err) {
		return &os.PathError{Op: "cannot make room in", Path: s.dir, Err: err}
	}
	return nil
}

func (s *Store) releaseReserve() bool { return os.Remove(s.Path(reserveFile)) == nil }

func isFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }
