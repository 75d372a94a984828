package config_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/test/rig"
)

// get unwraps a result: get(f())(t).
func get[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		rig.Must(t, err)
		return value
	}
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}

// parse reads texts as the files 0.yaml, 1.yaml and so on.
func parse(o config.LoadOptions, texts ...string) (*config.Input, error) {
	var files []config.InputFile
	for i, text := range texts {
		files = append(files, config.InputFile{Name: fmt.Sprintf("%d.yaml", i), Data: []byte(text)})
	}
	return config.Parse(files, o)
}

func merged(t testing.TB, texts ...string) *config.Config {
	t.Helper()
	return get(get(parse(config.LoadOptions{}, texts...))(t).Select())(t)
}

func tryResolve(t testing.TB, load config.LoadOptions, o config.ResolveOptions, texts ...string) (*config.Resolved, error) {
	in, err := parse(load, texts...)
	if err != nil {
		return nil, err
	}
	c, err := in.Select()
	if err != nil {
		return nil, err
	}
	return c.Resolve(t.Context(), o)
}

func resolve(t testing.TB, texts ...string) *config.Resolved {
	t.Helper()
	return get(tryResolve(t, config.LoadOptions{}, config.ResolveOptions{}, texts...))(t)
}

func entry(t testing.TB, r *config.Resolved, path string) config.Entry {
	t.Helper()
	for _, e := range r.Entries {
		if e.Path == path {
			return e
		}
	}
	t.Fatalf("%s is not among %+v", path, r.Entries)
	return config.Entry{}
}

// text returns what the file at path holds on an empty root.
func text(t testing.TB, r *config.Resolved, path string) string {
	t.Helper()
	e := entry(t, r, path)
	parts := e.Append
	if e.Content != nil {
		parts = append([]config.Content{*e.Content}, parts...)
	}
	var all []byte
	for _, c := range parts {
		blob := get(r.Blobs.Open(c.Digest))(t)
		data := get(io.ReadAll(blob))(t)
		rig.Must(t, blob.Close())
		equal(t, config.ContentOf(data), c)
		all = append(all, data...)
	}
	return string(all)
}

// checkRendering checks that both renderings of c mean what c does.
func checkRendering(t testing.TB, c *config.Config) {
	t.Helper()
	want := get(c.Resolve(t.Context(), config.ResolveOptions{}))(t)
	for _, data := range [][]byte{c.JSON(), get(c.YAML())(t)} {
		if got := resolve(t, string(data)); got.Digest() != want.Digest() {
			got.Blobs, want.Blobs = nil, nil
			t.Fatalf("the rendering means something else:\n%s\n%s", data, cmp.Diff(want, got))
		}
	}
}
