package store

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/test/rig"
)

func newStore(t testing.TB) *Store {
	t.Helper()
	s := New(filepath.Join(t.TempDir(), "state"))
	t.Cleanup(s.Close)
	rig.Must(t, s.Create())
	return s
}

// commit stores texts as a generation's, and gives that generation.
func commit(t testing.TB, s *Store, texts ...string) (g Generation) {
	t.Helper()
	batch, err := s.NewBatch()
	rig.Must(t, err)
	defer batch.Discard()
	blobs, digests := config.MemBlobs{}, []string(nil)
	for _, text := range texts {
		digests = append(digests, blobs.Add([]byte(text)).Digest)
		rig.Must(t, batch.KeepSound(digests[len(digests)-1], blobs))
	}
	g.Refs, err = batch.PutRefs(digests)
	rig.Must(t, errors.Join(err, batch.Commit()))
	return g
}

func read(s *Store, text string) error {
	_, err := readBlob(s, config.ContentOf([]byte(text)).Digest)
	return err
}

func TestADamagedStateIsNeverAFirstRun(t *testing.T) {
	s := newStore(t)
	rig.Must(t, s.Save(&State{Serial: 7}))
	good, err := os.ReadFile(s.Path(StateFile))
	rig.Must(t, err)
	for _, bad := range []string{"", "{}", string(good[:len(good)/2]), strings.Replace(string(good), `"serial":7`, `"serial":8`, 1)} {
		rig.Must(t, errors.Join(os.WriteFile(s.Path(StateFile), []byte(bad), 0o600), os.WriteFile(s.Path(spareFile), good, 0o600)))
		if state, err := s.Load(); err != nil || state.Serial != 7 {
			t.Errorf("with a spare, %q gives %+v, %v", bad, state, err)
		}
		rig.Must(t, os.WriteFile(s.Path(spareFile), []byte(bad), 0o600))
		if _, err := s.Load(); !errors.Is(err, ErrDamaged) {
			t.Errorf("with no spare, %q gives %v", bad, err)
		}
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	s := newStore(t)
	rig.Must(t, s.Save(&State{}))
	rig.Must(t, os.WriteFile(s.Path(StateFile), []byte(`{"format":2,"state":[]}`), 0o600))
	if _, err := s.Load(); err == nil || !strings.Contains(err.Error(), "upgrade mcagent") {
		t.Errorf("got %v", err)
	}
}

func TestTheLockAdmitsOne(t *testing.T) {
	s := newStore(t)
	unlock, err := s.Lock(t.Context())
	rig.Must(t, err)
	over, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := New(s.dir).Lock(over); !errors.Is(err, ErrLocked) {
		t.Errorf("got %v", err)
	}
	unlock()
	unlock, err = New(s.dir).Lock(over)
	rig.Must(t, err)
	unlock()
}

func TestCollectKeepsWhatIsNamed(t *testing.T) {
	s := newStore(t)
	unused := strings.Repeat("unused", 1000)
	commit(t, s, unused, "shared")
	state := &State{History: []Generation{commit(t, s, "shared", "own")}}
	rig.Must(t, s.Collect(state))
	rig.Must(t, errors.Join(read(s, "shared"), read(s, "own")))
	if err := read(s, unused); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestADamagedBlobIsFoundAndStoredAgain(t *testing.T) {
	s := newStore(t)
	commit(t, s, "precious")
	packs, _ := filepath.Glob(s.Path("packs", "*.pack"))
	data, err := os.ReadFile(packs[0])
	rig.Must(t, errors.Join(err, os.WriteFile(packs[0], []byte(strings.Replace(string(data), "precious", "precio\x00s", 1)), 0o600)))
	if err := read(s, "precious"); !errors.Is(err, ErrDamaged) {
		t.Fatalf("got %v", err)
	}
	commit(t, s, "precious")
	s.Close()
	rig.Must(t, read(s, "precious"))
}

// FuzzJournal gives the body a right checksum, or else no change would get past that.
func FuzzJournal(f *testing.F) {
	f.Add(`{"serial":1,"history":[{"number":1,"disruption":"reboot"}],"open":{"phase":"write","os":[{"a":1}],"deadline":{"span":1}}}`)
	f.Add(`{"history":[null],"open":{"done":-1}}`)
	f.Fuzz(func(t *testing.T, body string) {
		_, _ = decodeState([]byte(body))
		state, err := decodeState([]byte(`{"format":1,"sha256":"` + checksum([]byte(body)) + `","state":` + body + `}`))
		if err != nil {
			return
		}
		first, err := encodeState(state)
		if err != nil {
			return
		}
		state, err = decodeState(first)
		rig.Must(t, err)
		if second, _ := encodeState(state); !reflect.DeepEqual(first, second) {
			t.Errorf("%s was read back as %s", first, second)
		}
	})
}

func FuzzPack(f *testing.F) {
	s := newStore(f)
	commit(f, s, "one", "two")
	packs, _ := filepath.Glob(s.Path("packs", "*.pack"))
	seed, err := os.ReadFile(packs[0])
	rig.Must(f, err)
	f.Add(seed)
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff" + packMagic))
	f.Fuzz(func(t *testing.T, data []byte) {
		path := filepath.Join(t.TempDir(), "pack")
		rig.Must(t, os.WriteFile(path, data, 0o600))
		pack, err := OpenPack(path)
		if err != nil {
			return
		}
		defer pack.Close()
		for k := range pack.index {
			if blob, err := io.ReadAll(pack.open(k)); err == nil && config.ContentOf(blob).Digest != k.String() {
				t.Errorf("the blob %s was read as %q", k, blob)
			}
		}
	})
}
