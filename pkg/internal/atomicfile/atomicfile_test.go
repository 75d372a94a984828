package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

func wantFile(t *testing.T, path, want string) {
	t.Helper()
	text, err := os.ReadFile(path)
	rig.Must(t, err)
	rig.Equal(t, path, string(text), want)
}

func TestAFailedWriteLeavesTheOldFileAndNothingElse(t *testing.T) {
	dir := t.TempDir()
	rig.Must(t, Write(dir+"/file", []byte("old"), 0o600))
	err := WriteFunc(dir+"/file", 0o600, func(w io.Writer) error {
		_, _ = io.WriteString(w, "half")
		return syscall.ENOSPC
	})
	rig.Equal(t, "the error is passed on", errors.Is(err, syscall.ENOSPC), true)
	wantFile(t, dir+"/file", "old")
	entries, err := os.ReadDir(dir)
	rig.Must(t, err)
	rig.Equal(t, "the number of files", len(entries), 1)
}

func TestALinkAtTheTemporaryNameIsNotFollowed(t *testing.T) {
	dir := t.TempDir()
	rig.Must(t, os.WriteFile(dir+"/other", []byte("theirs"), 0o600))
	rig.Must(t, os.Symlink("other", dir+"/.file.tmp"))
	rig.Must(t, Write(dir+"/file", []byte("ours"), 0o600))
	wantFile(t, dir+"/file", "ours")
	wantFile(t, dir+"/other", "theirs")
}

func TestModesDoNotDependOnTheUmask(t *testing.T) {
	dir := t.TempDir()
	defer syscall.Umask(syscall.Umask(0o077))
	rig.Must(t, MkdirAll(dir+"/parent/own", 0o750))
	rig.Must(t, Write(dir+"/file", nil, 0o644))
	for path, want := range map[string]fs.FileMode{"/parent": 0o755, "/parent/own": 0o750, "/file": 0o644} {
		info, err := os.Stat(dir + path)
		rig.Must(t, err)
		rig.Equal(t, path, info.Mode().Perm(), want)
	}
}
