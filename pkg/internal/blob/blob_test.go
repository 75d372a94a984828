package blob

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/secret"
	"github.com/mcagent/mcagent/test/rig"
)

func open(t testing.TB, dir string) *Store {
	t.Helper()
	s := &Store{Dir: dir}
	t.Cleanup(func() { s.Close() })
	return s
}

func digestOf(text string) string { return config.ContentOf([]byte(text)).Digest }

// put stores the texts as one pack.
func put(t testing.TB, s *Store, texts ...string) {
	t.Helper()
	for _, text := range texts {
		rig.Must(t, s.Put(digestOf(text), []byte(text)))
	}
	rig.Must(t, s.Sync())
}

func wantBlobs(t *testing.T, s *Store, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if got, err := s.Get(digestOf(text)); err != nil || string(got) != text {
			t.Errorf("got %.20q, %v; want %.20q", got, err, text)
		}
	}
}

func filesOf(s *Store) []string {
	paths, _ := filepath.Glob(filepath.Join(s.Dir, "*"))
	return paths
}

func only(text string) func(string) bool {
	return func(digest string) bool { return digest == digestOf(text) }
}

func TestBlobsAreReadableOnceTheyAreSynced(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "new", "packs"))
	reader := open(t, s.Dir)
	rig.Must(t, s.Put(digestOf("one"), []byte("one")))
	if _, err := reader.Get(digestOf("one")); s.Has(digestOf("one")) || !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("before the sync, a reader gets %v", err)
	}
	put(t, s, "", "two", "two")
	wantBlobs(t, reader, "one", "two", "")
	put(t, s, "one")
	rig.Equal(t, "the number of files", len(filesOf(s)), 1)
	if info, err := os.Stat(filesOf(s)[0]); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the pack is %v, %v", info, err)
	}
}

func TestAFailedCopyLeavesNothing(t *testing.T) {
	s := open(t, t.TempDir())
	if err := s.Copy(digestOf("before"), config.MemBlobs{digestOf("before"): []byte("after")}); !errors.Is(err, ErrChanged) {
		t.Errorf("got %v", err)
	}
	rig.Must(t, s.Sync())
	rig.Equal(t, "the number of files", len(filesOf(s)), 0)
}

func TestADamagedBlobIsMissingUntilItIsPutAgain(t *testing.T) {
	s := open(t, t.TempDir())
	put(t, s, "secret", "after")
	data, err := os.ReadFile(filesOf(s)[0])
	rig.Must(t, errors.Join(err, os.WriteFile(filesOf(s)[0], bytes.Replace(data, []byte("secret"), []byte("sacret"), 1), 0o600)))
	if _, err := ReadAll(s, digestOf("secret")); !errors.Is(err, ErrDamaged) {
		t.Errorf("reading it gave %v", err)
	}
	if _, err := s.Get(digestOf("secret")); !errors.Is(err, fs.ErrNotExist) || s.Has(digestOf("secret")) {
		t.Errorf("getting it gave %v", err)
	}
	// A new process has not seen the damage, so Put itself must find it.
	put(t, open(t, s.Dir), "secret")
	wantBlobs(t, open(t, s.Dir), "secret", "after")
}

func TestPruneKeepsWhatIsWantedWhereverItIsCut(t *testing.T) {
	unused := strings.Repeat("unused", 100)
	for _, cut := range []string{"pack", "prune", "nowhere"} {
		s := open(t, t.TempDir())
		put(t, s, unused, "kept")
		s.Step = func(op, _ string) error { return map[string]error{cut: io.ErrShortWrite}[op] }
		rig.Equal(t, "it fails", s.Prune(only("kept")) != nil, cut != "nowhere")
		wantBlobs(t, s, "kept")
		s = open(t, s.Dir)
		rig.Must(t, s.Prune(only("kept")))
		wantBlobs(t, s, "kept")
		if s.Has(digestOf(unused)) || len(filesOf(s)) != 1 {
			t.Errorf("cut at %s, it leaves %q", cut, filesOf(s))
		}
	}
}

func TestPruneLeavesItsSlackButMergesManyPacks(t *testing.T) {
	s := open(t, t.TempDir())
	s.Slack = 1 << 20
	put(t, s, "unused")
	rig.Must(t, s.Prune(only("other")))
	wantBlobs(t, s, "unused")
	for i := range maxPacks {
		put(t, s, fmt.Sprint(i))
	}
	rig.Must(t, s.Prune(func(string) bool { return true }))
	rig.Equal(t, "the number of files", len(filesOf(s)), 1)
	wantBlobs(t, s, "unused", "0", fmt.Sprint(maxPacks-1))
}

func TestGetFindsABlobThatPruneIsMoving(t *testing.T) {
	s := open(t, t.TempDir())
	put(t, s, "kept")
	var reading sync.WaitGroup
	done := make(chan struct{})
	reading.Go(func() {
		for !t.Failed() {
			select {
			case <-done:
				return
			default:
				wantBlobs(t, s, "kept")
			}
		}
	})
	for i := range 20 {
		// Each new pack has the newest copy and is mostly unused, so the blob moves each time.
		rig.Must(t, s.add(func(w *PackWriter) error { return w.Put(digestOf("kept"), []byte("kept")) }))
		put(t, s, fmt.Sprint("much longer and unused ", i))
		rig.Must(t, s.Prune(only("kept")))
	}
	close(done)
	reading.Wait()
}

func logOf(texts ...string) (log []byte) {
	for _, text := range texts {
		log = append(binary.BigEndian.AppendUint32(append(log, "mcb1"...), uint32(len(text))), text...)
	}
	return log
}

func TestALogCutAtAnyByteKeepsItsWholeRecords(t *testing.T) {
	whole := logOf("first", "2nd")
	for size := range len(whole) + 1 {
		s := open(t, t.TempDir())
		rig.Must(t, os.WriteFile(filepath.Join(s.Dir, "blobs.pack"), whole[:size], 0o600))
		if first, second := s.Has(digestOf("first")), s.Has(digestOf("2nd")); first != (size >= 13) || second != (size == len(whole)) {
			t.Errorf("cut at %d: has first %v, second %v", size, first, second)
		}
	}
}

func TestALogStaysAsItIsUntilItIsMostlyUnused(t *testing.T) {
	s := open(t, t.TempDir())
	path, long := filepath.Join(s.Dir, "blobs.pack"), strings.Repeat("long", 100)
	rig.Must(t, os.WriteFile(path, logOf(long, "kept"), 0o600))
	put(t, s, "later")
	rig.Must(t, s.Prune(func(string) bool { return true }))
	wantBlobs(t, open(t, s.Dir), long, "kept", "later")
	if data, err := os.ReadFile(path); err != nil || !bytes.Equal(data, logOf(long, "kept")) {
		t.Errorf("the log has changed: %v", err)
	}
	rig.Must(t, s.Prune(only("kept")))
	wantBlobs(t, open(t, s.Dir), "kept")
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the log is still there: %v", err)
	}
}

func FuzzPack(f *testing.F) {
	s := open(f, f.TempDir())
	put(f, s, "one", "two")
	seed, err := os.ReadFile(filesOf(s)[0])
	rig.Must(f, err)
	f.Add(seed)
	f.Add(logOf("one", "two"))
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff" + packMagic))
	f.Fuzz(func(t *testing.T, data []byte) {
		s := open(t, t.TempDir())
		for _, name := range []string{"1.pack", logName} {
			rig.Must(t, os.WriteFile(filepath.Join(s.Dir, name), data, 0o600))
		}
		rig.Must(t, s.Load())
		for _, p := range s.packs {
			for k := range p.index {
				if blob, err := io.ReadAll(p.reader(k)); err == nil && config.ContentOf(blob).Digest != k.String() {
					t.Errorf("the blob %s was read as %q", k, blob)
				}
			}
		}
	})
}

func TestAKeySealsOldAndNewPacksAndDamageIsStillFound(t *testing.T) {
	// A pack in clear that begins with an age file must not pass for a sealed one.
	ageFile, large := secret.Header+"of a config", strings.Repeat("large ", 30_000)
	s := open(t, t.TempDir())
	s.Key = secret.StateKey(filepath.Join(t.TempDir(), "key"))
	put(t, s, ageFile, "an earlier text")
	rig.Must(t, errors.Join(s.Seal(), s.Key.Create(), s.Close()))
	put(t, s, large, "a later text", "")
	rig.Must(t, errors.Join(s.Seal(), s.Close()))
	wantBlobs(t, s, ageFile, "an earlier text", large, "a later text", "")
	packs := filesOf(s)
	for _, file := range packs {
		data, err := os.ReadFile(file)
		rig.Must(t, err)
		rig.Equal(t, "the trace in "+file, rig.Trace(data, "an earlier text")+rig.Trace(data, "a later text"), "")
	}

	data, err := os.ReadFile(packs[0])
	rig.Must(t, err)
	data[1000]++
	rig.Must(t, errors.Join(os.WriteFile(packs[0], data, 0o600), s.Close()))
	_, err = s.Get(digestOf(large))
	rig.Equal(t, "damaged", errors.Is(err, ErrDamaged), true)
	put(t, s, large)
	wantBlobs(t, s, large, "a later text")
}
