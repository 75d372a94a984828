package config_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/test/rig"
)

// expectation is what a document of the corpus leaves on an empty root.
type expectation struct {
	Files             map[string]struct{ Mode, Sha256 string }
	Links             map[string]json.RawMessage
	Directories       map[string]json.RawMessage
	Masks             []string
	Enabled, Disabled []string
	Role, Version     string
	Flags             map[string]json.RawMessage
}

func corpusFiles(t *testing.T, pattern string) []string {
	t.Helper()
	dir := os.Getenv("MCAGENT_CORPUS")
	if dir == "" {
		t.Skip("MCAGENT_CORPUS is not set")
	}
	files, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(files) == 0 {
		t.Fatalf("no file matches %s in %s: %v", pattern, dir, err)
	}
	return files
}

func TestCorpus(t *testing.T) {
	for _, expected := range corpusFiles(t, "expected/*/*.json") {
		name := filepath.Join(filepath.Base(filepath.Dir(expected)), strings.TrimSuffix(filepath.Base(expected), ".json"))
		t.Run(name, func(t *testing.T) {
			var want struct{ Configs []expectation }
			rig.Must(t, json.Unmarshal(get(os.ReadFile(expected))(t), &want))
			in, err := config.Load([]string{filepath.Join(os.Getenv("MCAGENT_CORPUS"), name)}, config.LoadOptions{})
			if version := want.Configs[0].Version; strings.HasSuffix(version, "-experimental") {
				wantError(t, err, version[strings.LastIndex(version, " ")+1:])
				return
			}
			rig.Must(t, err)
			if len(in.Fragments) != len(want.Configs) {
				t.Fatalf("got %d fragments, want %d", len(in.Fragments), len(want.Configs))
			}
			for i, f := range in.Fragments {
				c := get(config.Merge([]*config.Fragment{f}))(t)
				r := get(c.Resolve(t.Context(), config.ResolveOptions{}))(t)
				t.Log(in.Warnings, r.Warnings)
				equal(t, f.Role, want.Configs[i].Role)
				checkExpectation(t, r, want.Configs[i])
				checkRendering(t, c)
			}
		})
	}
}

func checkExpectation(t *testing.T, r *config.Resolved, want expectation) {
	t.Helper()
	if remote := want.Flags["remoteSources"] != nil; remote || len(r.Unknown) > 0 {
		equal(t, len(r.Unknown) > 0, remote)
		return
	}
	listed := len(want.Links) + len(want.Directories) + len(want.Masks) + len(want.Files)
	if want.Flags["configRefs"] == nil && want.Flags["mountUnits"] == nil && want.Flags["emptyDropins"] == nil {
		equal(t, len(r.Entries), listed)
	}
	for path, file := range want.Files {
		if e := entry(t, r, path); e.Type != config.Absent {
			equal(t, config.ContentOf([]byte(text(t, r, path))).Digest, file.Sha256)
			equal(t, fmt.Sprintf("%04o", *cmp.Or(e.Mode, new(uint32(0o644)))), file.Mode)
		}
	}
	for path := range want.Directories {
		equal(t, entry(t, r, path).Type, config.Directory)
	}
	for path, link := range want.Links {
		if target := entry(t, r, path).Target; target == "" || !strings.Contains(string(link), target) {
			t.Errorf("%s leads to %q, want %s", path, target, link)
		}
	}
	for _, u := range r.Units {
		equal(t, u.Enabled != nil && !*u.Enabled, slices.Contains(want.Disabled, u.Name))
		if slices.Contains(want.Enabled, u.Name) && (u.Enabled == nil || !*u.Enabled) {
			t.Errorf("%s is not enabled", u.Name)
		}
	}
}

func TestCorpusOfOtherKinds(t *testing.T) {
	for _, file := range corpusFiles(t, "other/*") {
		in := get(config.Load([]string{file}, config.LoadOptions{}))(t)
		if len(in.Pools)+len(in.Policies)+len(in.Warnings) == 0 {
			t.Errorf("%s was passed over in silence", file)
		}
	}
}
