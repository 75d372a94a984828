package filelock_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcagent/mcagent/pkg/internal/filelock"
	"github.com/mcagent/mcagent/test/rig"
)

func TestALockIsFreeOnceReleasedThoughAChildSharesItsFile(t *testing.T) {
	type take func(*os.File) error
	for name, c := range map[string]struct{ holder, rival take }{
		"flock": {filelock.Try, filelock.Try},
		"write": {filelock.TryWrite, filelock.TryRead},
		"read":  {filelock.TryRead, filelock.TryWrite},
	} {
		t.Run(name, func(t *testing.T) {
			holder, rival := openTwice(t)
			rig.Must(t, c.holder(holder))
			rig.Equal(t, "the rival is refused", errors.Is(c.rival(rival), filelock.ErrHeld), true)

			// This is what fork gives a child.
			inherited, err := unix.Dup(int(holder.Fd()))
			rig.Must(t, err)
			defer unix.Close(inherited)
			rig.Must(t, filelock.Release(holder))
			rig.Must(t, c.rival(rival))
		})
	}
}

func TestOnlyOthersSeeAReadLock(t *testing.T) {
	holder, other := openTwice(t)
	rig.Equal(t, "seen before it is taken", filelock.OthersHold(other), false)
	rig.Must(t, filelock.TryRead(holder))
	rig.Equal(t, "seen by another", filelock.OthersHold(other), true)
	rig.Equal(t, "seen by its holder", filelock.OthersHold(holder), false)
}

func openTwice(t *testing.T) (a, b *os.File) {
	path := filepath.Join(t.TempDir(), "lock")
	open := func() *os.File {
		f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
		rig.Must(t, err)
		t.Cleanup(func() { _ = f.Close() })
		return f
	}
	return open(), open()
}
