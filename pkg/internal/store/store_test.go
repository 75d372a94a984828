package store

import (
	"context"
	"errors"
	"fmt"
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
	t.Cleanup(func() { s.Blobs.Close() })
	rig.Must(t, os.Mkdir(s.dir, 0o700))
	return s
}

// commit stores texts as a generation's, and gives that generation.
func commit(t testing.TB, s *Store, texts ...string) (g Generation) {
	t.Helper()
	var digests []string
	for _, text := range texts {
		digest, err := s.Put([]byte(text))
		rig.Must(t, err)
		digests = append(digests, digest)
	}
	refs, err := s.PutRefs(digests)
	rig.Must(t, errors.Join(err, s.Blobs.Sync()))
	g.Refs = refs
	return g
}

func read(s *Store, text string) error {
	_, err := s.Blobs.Get(config.ContentOf([]byte(text)).Digest)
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
	rig.Must(t, os.WriteFile(s.Path(StateFile), []byte(`{"format":3,"state":[]}`), 0o600))
	if _, err := s.Load(); err == nil || !strings.Contains(err.Error(), "upgrade mcagent") {
		t.Errorf("got %v", err)
	}
}

func TestAnEarlierFormatStaysUntilThisReleaseOpensAnUpdate(t *testing.T) {
	s := newStore(t)
	const body = `{"serial":1,"open":{"phase":"wait"}}`
	rig.Must(t, os.WriteFile(s.Path(StateFile), fmt.Appendf(nil, `{"format":1,"sha256":%q,"state":%s}`, checksum([]byte(body)), body), 0o600))
	for _, step := range []struct {
		name   string
		change func(*State)
		want   int
	}{
		{"its update goes on", func(state *State) { state.Open.NextPhase() }, 1},
		{"a takeover is prepared, and fails", func(state *State) { state.Begin(Generation{Serial: 2}, "", false, false) }, 1},
		{"its update ends, with the guard still there", func(state *State) { state.Open = nil }, 1},
		{"an update opens", func(state *State) { state.Start(state.Begin(Generation{Serial: 2}, "", false, false)) }, Format},
		{"that update ends", func(state *State) { state.Open = nil }, Format},
	} {
		state, err := s.Load()
		rig.Must(t, err)
		step.change(state)
		rig.Must(t, s.Save(state))
		var env envelope
		if rig.Must(t, s.ReadNote(StateFile, &env)); env.Format != step.want {
			t.Errorf("%s: the format is %d, want %d", step.name, env.Format, step.want)
		}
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

func TestPruneKeepsWhatIsNamed(t *testing.T) {
	s := newStore(t)
	unused := strings.Repeat("unused", 1000)
	commit(t, s, unused, "shared")
	state := &State{History: []Generation{commit(t, s, "shared", "own")}}
	rig.Must(t, s.Prune(state))
	rig.Must(t, errors.Join(read(s, "shared"), read(s, "own")))
	if err := read(s, unused); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

// FuzzJournal gives the body a right checksum, or else no change would get past that.
func FuzzJournal(f *testing.F) {
	f.Add(`{"serial":1,"history":[{"number":1,"disruption":"reboot"}],"open":{"phase":"write","os":[{"a":1}],"deadline":{"span":1}}}`)
	f.Add(`{"history":[null],"open":{"done":-1}}`)
	f.Fuzz(func(t *testing.T, body string) {
		_, _ = decodeState([]byte(body), "")
		state, err := decodeState(sealed(body), "")
		if err != nil {
			return
		}
		first, err := encodeState(state, "")
		if err != nil {
			return
		}
		state, err = decodeState(first, "")
		rig.Must(t, err)
		if second, _ := encodeState(state, ""); !reflect.DeepEqual(first, second) {
			t.Errorf("%s was read back as %s", first, second)
		}
	})
}

func TestAFullDiskTakesEachStateInItsReserve(t *testing.T) {
	s := newStore(t)
	rig.Must(t, errors.Join(s.Save(&State{}), s.Reserve(), os.Remove(s.Path(spareFile))))
	for i, length := range []int{10000, 20000, 10, 30000, 40000} {
		want := &State{Serial: uint64(i), Following: strings.Repeat("x", length)}
		data, err := encodeState(want, "")
		rig.Must(t, errors.Join(err, s.saveInReserve(data)))
		if got, err := s.Load(); err != nil || got.Serial != want.Serial || got.Following != want.Following {
			t.Fatalf("state %d is not read back: %v", i, err)
		}
	}
	if entries, _ := os.ReadDir(s.dir); len(entries) != 1+len(reserveFiles) {
		t.Errorf("the store has %v", entries)
	}
}

func TestEachReleaseKeepsWhatEarlierOnesLeft(t *testing.T) {
	s := newStore(t)
	for _, text := range []string{"first", "second", "third"} {
		rig.Must(t, errors.Join(os.MkdirAll(s.dir, 0o700), os.WriteFile(s.Path("file"), []byte(text), 0o600)))
		_, err := s.Retire()
		rig.Must(t, err)
	}
	for suffix, want := range map[string]string{".released.1": "first", ".released.2": "second", ".released": "third"} {
		got, _ := os.ReadFile(s.dir + suffix + "/file")
		rig.Equal(t, suffix, string(got), want)
	}
}
