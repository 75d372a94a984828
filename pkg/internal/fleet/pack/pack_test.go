package pack

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/test/rig"
)

func open(t *testing.T, path string) *Pack {
	t.Helper()
	p, err := Open(path)
	rig.Must(t, err)
	t.Cleanup(func() { p.Close() })
	return p
}

func put(t *testing.T, p *Pack, data []byte) string {
	t.Helper()
	digest := config.ContentOf(data).Digest
	rig.Must(t, p.Put(digest, data))
	rig.Must(t, p.Sync())
	return digest
}

func TestAFileCutAtAnyByteKeepsItsWholeRecords(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pack")
	p := open(t, path)
	first, second := put(t, p, []byte("first")), put(t, p, []byte("2nd"))
	whole, err := os.ReadFile(path)
	rig.Must(t, err)
	for size := range len(whole) + 1 {
		rig.Must(t, os.WriteFile(path, whole[:size], 0o600))
		p := open(t, path)
		if p.Has(first) != (size >= headerSize+5) || p.Has(second) != (size == len(whole)) {
			t.Errorf("cut at %d: has first %v, second %v", size, p.Has(first), p.Has(second))
		}
		if third := put(t, p, []byte("third")); !open(t, path).Has(third) {
			t.Errorf("cut at %d: a later blob is lost", size)
		}
	}
}

func TestADamagedBlobIsMissingUntilItIsPutAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pack")
	p := open(t, path)
	digest, after := put(t, p, []byte("secret")), put(t, p, []byte("after"))
	data, err := os.ReadFile(path)
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(path, bytes.Replace(data, []byte("secret"), []byte("sacret"), 1), 0o600))

	if reopened := open(t, path); reopened.Has(digest) || !reopened.Has(after) {
		t.Error("opening must drop the damaged blob, and only that")
	}
	if _, err := p.Get(digest); !errors.Is(err, fs.ErrNotExist) || p.Has(digest) {
		t.Errorf("reading a damaged blob gave %v", err)
	}
	if got, err := p.Get(put(t, p, []byte("secret"))); err != nil || string(got) != "secret" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestPruneKeepsWhatIsWanted(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pack")
	p := open(t, path)
	dropped, kept := put(t, p, make([]byte, 2*slack)), put(t, p, []byte("kept"))
	rig.Must(t, p.Prune(func(digest string) bool { return digest == kept }))
	later := put(t, p, []byte("later"))
	for _, p := range []*Pack{p, open(t, path)} {
		if got, err := p.Get(kept); err != nil || string(got) != "kept" || p.Has(dropped) || !p.Has(later) {
			t.Errorf("kept %q, %v; has the dropped one %v, the later one %v", got, err, p.Has(dropped), p.Has(later))
		}
	}
	if info, err := os.Stat(path); err != nil || info.Size() > 100 || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
}
