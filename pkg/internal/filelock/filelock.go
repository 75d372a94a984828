// Package filelock takes advisory locks without waiting, and gives them back at once.
// The kernel lets go of a lock when its holder dies.
package filelock

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// ErrHeld means that someone else has the lock.
var ErrHeld = errors.New("another process holds the lock")

// Try takes the exclusive lock of flock(2).
func Try(f *os.File) error { return held(unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)) }

// TryWrite takes the write lock of fcntl(2), which lckpwdf(3) and its like honour.
func TryWrite(f *os.File) error { return held(setRecord(f, unix.F_WRLCK)) }

// TryRead takes the read lock of fcntl(2), which many may share.
func TryRead(f *os.File) error { return held(setRecord(f, unix.F_RDLCK)) }

// OthersHold reports whether someone else has a read or write lock. It takes none.
func OthersHold(f *os.File) bool {
	probe := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, &probe) == nil && probe.Type != unix.F_UNLCK
}

// Release unlocks f and closes it. Closing alone is not enough: a child that any
// goroutine is starting shares f, and so the lock, until it has reached exec.
func Release(f *os.File) error {
	// The close is the fallback where an unlock fails.
	_ = unix.Flock(int(f.Fd()), unix.LOCK_UN)
	_ = setRecord(f, unix.F_UNLCK)
	return f.Close()
}

func setRecord(f *os.File, kind int16) error {
	return unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind})
}

func held(err error) error {
	if errors.Is(err, unix.EAGAIN) {
		return ErrHeld
	}
	return err
}
