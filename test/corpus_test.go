package test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// corpusDir holds other people's configs, and what each must give in expected/.
func corpusDir(t *testing.T) string {
	dir := os.Getenv("MCAGENT_CORPUS")
	if dir == "" {
		t.Skip("MCAGENT_CORPUS is not set")
	}
	return dir
}

// expected is what one document must leave in an empty root.
type expected struct {
	Kind, Version string
	Files         map[string]struct{ SHA256, Mode string }
	Directories   map[string]struct{ Mode string }
	Links         map[string]struct {
		Hard   bool
		Target string
	}
	Masks, Enabled, Disabled []string
	Flags                    struct {
		RemoteSources, EmptyDropins, ConfigRefs []string
		Users, NamedOwners, NumericOwners       []string
		MountUnits                              bool
	}
}

func TestCorpusGivesTheExpectedTrees(t *testing.T) {
	dir := corpusDir(t)
	files, _ := filepath.Glob(filepath.Join(dir, "expected/*/*.json"))
	if len(files) == 0 {
		t.Fatalf("%s has no expected results", dir)
	}
	for _, file := range files {
		name := strings.TrimSuffix(strings.TrimPrefix(file, filepath.Join(dir, "expected")+"/"), ".json")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var want struct{ Configs []expected }
			must(t, json.Unmarshal([]byte(readFile(t, file)), &want))
			forbidNetwork(t).checkCorpusFile(t, filepath.Join(dir, name), want.Configs)
		})
	}
}

// forbidNetwork gives a runner whose every request ends at a local proxy that fails the test.
func forbidNetwork(t *testing.T) *runner {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("mcagent tried to reach %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(proxy.Close)
	return newRunner(t, "HTTP_PROXY="+proxy.URL, "HTTPS_PROXY="+proxy.URL)
}

func (r *runner) checkCorpusFile(t *testing.T, file string, docs []expected) {
	root := t.TempDir()
	writeAccounts(t, root, accountsOf(docs)...)
	for _, doc := range docs {
		if strings.HasSuffix(doc.Version, "-experimental") {
			version := doc.Version[strings.LastIndex(doc.Version, " ")+1:]
			if _, stderr := r.run(1, "apply", "--root", root, file); !strings.Contains(stderr, version) {
				t.Errorf("the refusal does not name %s: %s", version, stderr)
			}
			return
		}
	}
	r.run(0, "validate", file)
	if slices.ContainsFunc(docs, func(doc expected) bool { return len(doc.Flags.RemoteSources) > 0 }) {
		return
	}

	r.run(0, "apply", "--root", root, file)
	listed := map[string]bool{}
	for _, doc := range slices.Backward(docs) {
		doc.check(t, root, listed)
	}
	checkNothingElse(t, root, docs, listed)
	r.run(0, "verify", "--root", root)
	if p := r.plan("--root", root, file); len(p.Changes)+len(p.Actions) > 0 {
		t.Errorf("a second plan is not empty: %+v", p)
	}
}

// accountsOf lists the accounts that the documents name, other than root.
func accountsOf(docs []expected) []string {
	names := []string{"root"}
	for _, doc := range docs {
		for _, text := range slices.Concat(doc.Flags.Users, doc.Flags.NamedOwners) {
			if name := text[strings.LastIndex(text, "=")+1:]; !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names[1:]
}

// check compares root with the document, and adds its paths to listed.
func (e expected) check(t *testing.T, root string, listed map[string]bool) {
	is := func(path, want string) {
		t.Helper()
		if listed[path] {
			return // a later document overrides it
		}
		listed[path] = true
		if got := describe(root + path); got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
	for path, f := range e.Files {
		if !slices.Contains(e.Flags.EmptyDropins, path) {
			is(path, "file "+f.Mode+" "+f.SHA256)
		}
	}
	for _, path := range e.Flags.EmptyDropins {
		if strings.EqualFold(e.Kind, "machineconfig") {
			is(path, "absent")
		} else {
			is(path, fmt.Sprintf("file 0644 %x", sha256.Sum256(nil)))
		}
	}
	for path, d := range e.Directories {
		is(path, "directory "+d.Mode)
	}
	for path, l := range e.Links {
		if l.Hard {
			is(path, describe(root+l.Target))
		} else {
			is(path, "link "+l.Target)
		}
	}
	for _, path := range e.Masks {
		is(path, "link /dev/null")
	}
	for _, unit := range e.Enabled {
		text, _ := os.ReadFile(root + "/etc/systemd/system/" + unit)
		installs := strings.Contains(string(text), "\nWantedBy=") || strings.Contains(string(text), "\nRequiredBy=")
		if installs && !strings.Contains(unit, "@.") && len(enablingLinks(root, unit)) == 0 {
			t.Errorf("%s is not enabled", unit)
		}
	}
	for _, unit := range e.Disabled {
		if links := enablingLinks(root, unit); len(links) > 0 {
			t.Errorf("%s is enabled by %s", unit, links)
		}
	}
	if os.Geteuid() == 0 {
		e.checkOwners(t, root)
	}
}

func (e expected) checkOwners(t *testing.T, root string) {
	for _, text := range slices.Concat(e.Flags.NumericOwners, e.Flags.NamedOwners) {
		path, owner, _ := strings.Cut(text, " ")
		field, want, _ := strings.Cut(owner, "=")
		for line := range strings.Lines(readFile(t, root+"/etc/group")) {
			if f := strings.Split(line, ":"); f[0] == want {
				want = f[2] // a user's ID is its group's
			}
		}
		var st syscall.Stat_t
		must(t, syscall.Lstat(root+path, &st))
		if got := map[string]uint32{"user": st.Uid, "group": st.Gid}[field]; fmt.Sprint(got) != want {
			t.Errorf("%s has %s %d, want %s", path, field, got, want)
		}
	}
}

func enablingLinks(root, unit string) []string {
	links, _ := filepath.Glob(root + "/etc/systemd/system/*/" + strings.ReplaceAll(unit, `\`, `\\`))
	return links
}

// checkNothingElse fails on a file that no document accounts for.
func checkNothingElse(t *testing.T, root string, docs []expected, listed map[string]bool) {
	allowed := []string{"/var/lib/mcagent/", "/etc/passwd", "/etc/group", "/etc/shadow"}
	enables := false
	for _, doc := range docs {
		if len(doc.Flags.ConfigRefs) > 0 || doc.Flags.MountUnits {
			return
		}
		for _, user := range doc.Flags.Users {
			allowed = append(allowed, "/home/"+user+"/.ssh/")
		}
		enables = enables || len(doc.Enabled) > 0
	}
	must(t, filepath.WalkDir(root, func(name string, d fs.DirEntry, err error) error {
		path := strings.TrimPrefix(name, root)
		switch {
		case err != nil && os.Geteuid() != 0: // a declared directory that only root can read
		case err != nil:
			return err
		case d.IsDir(), listed[path]:
		case enables && d.Type() == fs.ModeSymlink && strings.HasPrefix(path, "/etc/systemd/system/"):
		case !slices.ContainsFunc(allowed, func(prefix string) bool { return strings.HasPrefix(path, prefix) }):
			t.Errorf("%s is not declared", path)
		}
		return nil
	}))
}

// describe gives the type, mode and contents of what is at path.
func describe(path string) string {
	var st syscall.Stat_t
	if syscall.Lstat(path, &st) != nil {
		return "absent"
	}
	switch st.Mode & syscall.S_IFMT {
	case syscall.S_IFDIR:
		return fmt.Sprintf("directory %04o", st.Mode&0o7777)
	case syscall.S_IFLNK:
		target, _ := os.Readlink(path)
		return "link " + target
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("file %04o %x", st.Mode&0o7777, sha256.Sum256(data))
}
