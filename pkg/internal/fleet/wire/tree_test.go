package wire

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/mcagent/mcagent/pkg/config"
)

type memStore map[string][]byte

func (m memStore) Has(digest string) bool { return m[digest] != nil }

func (m memStore) Get(digest string) ([]byte, error) {
	if !m.Has(digest) {
		return nil, fs.ErrNotExist
	}
	return m[digest], nil
}

func (m memStore) add(text string) string {
	digest := config.ContentOf([]byte(text)).Digest
	m[digest] = []byte(text)
	return digest
}

// build stores a bundle, and returns its root and how many bytes were new.
func (m memStore) build(t testing.TB, b Bundle) (root string, added int) {
	t.Helper()
	root, err := Build(b, func(digest string, data []byte) error {
		if len(data) > MaxBlob || config.ContentOf(data).Digest != digest {
			t.Errorf("blob %s is too large or misnamed", digest)
		}
		if !m.Has(digest) {
			m[digest], added = append([]byte{}, data...), added+len(data)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return root, added
}

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func bundleOf(files map[string][]byte) Bundle {
	blobs := config.MemBlobs{}
	r := &config.Resolved{Name: "test", Blobs: blobs}
	for path, data := range files {
		r.Entries = append(r.Entries, config.Entry{Path: path, Type: config.File, Content: new(blobs.Add(data))})
	}
	slices.SortFunc(r.Entries, func(a, b config.Entry) int { return strings.Compare(a.Path, b.Path) })
	return Bundle{Config: r}
}

func readContent(blobs config.Blobs, digest string) ([]byte, error) {
	r, err := blobs.Open(digest)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

func TestAWalkFetchesAllThatAssembleNeeds(t *testing.T) {
	for _, count := range []int{0, 1, 17, 3000} {
		files := map[string][]byte{}
		for i := range count {
			files[fmt.Sprintf("/etc/%d", i)] = fmt.Appendf(nil, "%d", i%1000)
		}
		if count == 17 {
			for i, size := range []int{0, MaxChunk, MaxChunk + 1, 5 << 20} {
				files[fmt.Sprintf("/opt/%d", size)] = noise(byte(i), size)
			}
			files["/opt/zeros"] = make([]byte, 3*MaxChunk)
		}
		sent := bundleOf(files)
		sent.Policies = []byte("policies")
		sent.Config.Units = []config.Unit{{Name: "a.service", Enabled: new(false)}}
		sent.Config.OS.KernelArguments = []string{"b", "a", "b"}
		server, host := memStore{}, memStore{}
		root, _ := server.build(t, sent)

		walk, err := NewWalk(host, root)
		for digest, ok := walk.Next(); ok && err == nil; digest, ok = walk.Next() {
			host[digest] = server[digest]
			err = walk.Stored(digest)
		}
		if err != nil || walk.Missing() > 0 || len(host) != len(server) {
			t.Fatalf("%d files: fetched %d of %d blobs, %d missing: %v", count, len(host), len(server), walk.Missing(), err)
		}
		got, err := Assemble(host, root)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(sent, got, cmpopts.IgnoreFields(config.Resolved{}, "Blobs")); diff != "" {
			t.Errorf("%d files: %s", count, diff)
		}
		for _, e := range got.Config.Entries {
			if data, err := readContent(got.Config.Blobs, e.Content.Digest); err != nil || !bytes.Equal(data, files[e.Path]) {
				t.Errorf("%s differs: %v", e.Path, err)
			}
		}
	}
}

func TestBytesInsertedIntoALargeFileLeaveItsOtherChunks(t *testing.T) {
	data, store := noise(1, 8<<20), memStore{}
	_, full := store.build(t, bundleOf(map[string][]byte{"/a": data}))
	_, added := store.build(t, bundleOf(map[string][]byte{"/a": slices.Insert(data, 1<<20, 'x')}))
	if added > full/10 {
		t.Errorf("one more byte cost %d bytes of %d", added, full)
	}
}

func TestAssembleRefusesAMalformedTree(t *testing.T) {
	store := memStore{}
	settings := fmt.Sprintf(`"settings":{"digest":%q,"size":2}`, store.add("{}"))
	rootOver := func(indexes ...string) string {
		for i := range indexes {
			indexes[i] = `"` + store.add(indexes[i]) + `"`
		}
		return fmt.Sprintf(`{%s,"indexes":[%s]}`, settings, strings.Join(indexes, ","))
	}
	const leaf = `{"entries":[{"path":"/a","type":"directory"}]}`
	if _, err := Assemble(store, store.add(rootOver(leaf))); err != nil {
		t.Fatal(err)
	}
	for root, want := range map[string]string{
		leaf:                      "the root names none",
		rootOver(leaf, leaf):      "repeated or out of order",
		rootOver(rootOver(leaf)):  "second root",
		rootOver(`{}`):            "empty",
		rootOver(`{"future":[]}`): "unknown field",
		rootOver(`{"entries":[{"path":"/a/../b","type":"file"}]}`):                          "not absolute and clean",
		rootOver(`{"entries":[{"path":"/a","type":"socket"}]}`):                             "unknown",
		rootOver(`{"entries":[{"path":"/a","type":"file","content":{"digest":"../key"}}]}`): "bad digest",
		fmt.Sprintf(`{"settings":{"digest":%q,"size":3}}`, store.add("{}")):                 "do not match",
		fmt.Sprintf(`{"settings":{"digest":%q,"size":12}}`, store.add(`{"future":1}`)):      "unknown field",
		fmt.Sprintf(`{"settings":{"digest":%q,"size":17}}`, store.add(`{"unknown":["a"]}`)): "unfetched",
		fmt.Sprintf(`{"settings":{"digest":%q,"size":%d}}`, store.add("{}"), 1+MaxChunk):    "list of chunks",
	} {
		if _, err := Assemble(store, store.add(root)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", root, err, want)
		}
	}
}

// FuzzIndex puts arbitrary bytes at the root of a tree, and below a good root.
func FuzzIndex(f *testing.F) {
	base := memStore{}
	base.build(f, bundleOf(map[string][]byte{"/a": []byte("a"), "/b": make([]byte, MaxChunk+1)}))
	for _, data := range base {
		if len(data) < 1<<10 {
			f.Add(string(data))
		}
	}
	settings := base.add("{}")
	f.Fuzz(func(t *testing.T, text string) {
		store := memStore{}
		for digest, data := range base {
			store[digest] = data
		}
		fuzzed := store.add(text)
		for _, root := range []string{fuzzed, store.add(fmt.Sprintf(`{"settings":{"digest":%q,"size":2},"indexes":[%q]}`, settings, fuzzed))} {
			_, _ = NewWalk(store, root)
			b, err := Assemble(store, root)
			if err != nil {
				continue
			}
			for _, e := range b.Config.Entries {
				if e.Content == nil {
					continue
				}
				if data, err := readContent(b.Config.Blobs, e.Content.Digest); err == nil && config.ContentOf(data).Digest != e.Content.Digest {
					t.Errorf("%s has bytes that are not its digest's", e.Path)
				}
			}
		}
	})
}
