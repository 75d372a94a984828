// Package overwritten keeps copies of what mcagent replaces or removes and that no
// generation holds, such as edits by hand. They are plain files, for people to read.
package overwritten

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/mcagent/mcagent/pkg/internal/atomicfile"
)

// recent is the number of updates whose copies stay even if a later copy is equal.
const recent = 20

// Archive is a directory that has a directory for each update, with the host's paths below it.
type Archive string

// dir gives the directory of one update.
func (a Archive) dir(serial uint64) string {
	return filepath.Join(string(a), fmt.Sprintf("%08d", serial))
}

// Save keeps a file durably, and gives the copy's path. It never replaces a copy:
// a name that is taken gets a number. Only a copy that equals the new one is ever pruned.
func (a Archive) Save(serial uint64, path string, content io.Reader) (string, error) {
	if err := atomicfile.MkdirAll(string(a), 0o700); err != nil {
		return "", err
	}
	incoming, sum := filepath.Join(string(a), ".incoming"), sha256.New()
	if err := atomicfile.Copy(incoming, io.TeeReader(content, sum), 0o600); err != nil {
		return "", err
	}
	defer os.Remove(incoming)
	digest := sum.Sum(nil)
	for n := 1; ; n++ {
		saved := filepath.Join(a.dir(serial), path)
		if n > 1 {
			// The number goes on the update's directory, since a file may be in the way of a parent.
			saved = filepath.Join(fmt.Sprintf("%s.%d", a.dir(serial), n), path)
		}
		if holds(saved, digest) {
			return saved, nil
		}
		if _, err := os.Lstat(saved); !errors.Is(err, fs.ErrNotExist) {
			if n < 10_000 {
				continue
			}
			return "", errors.Join(fs.ErrExist, err)
		}
		dir := filepath.Dir(saved)
		if err := errors.Join(atomicfile.MkdirAll(dir, 0o700), os.Rename(incoming, saved), atomicfile.SyncDir(dir)); err != nil {
			return "", err
		}
		a.pruneEqual(path, saved, digest)
		return saved, nil
	}
}

// pruneEqual bounds the archive where something keeps making the same edit.
func (a Archive) pruneEqual(path, saved string, digest []byte) {
	updates, _ := os.ReadDir(string(a))
	for _, update := range updates[:max(0, len(updates)-recent)] {
		old := filepath.Join(string(a), update.Name(), path)
		if old == saved || !holds(old, digest) {
			continue
		}
		// Remove takes a directory only if it is empty.
		for old != string(a) && os.Remove(old) == nil {
			old = filepath.Dir(old)
		}
	}
}

func holds(file string, digest []byte) bool {
	f, err := os.Open(file)
	if err != nil {
		return false
	}
	defer f.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, f)
	return err == nil && bytes.Equal(sum.Sum(nil), digest)
}
