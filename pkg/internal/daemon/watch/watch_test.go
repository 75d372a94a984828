package watch

import (
	"os/exec"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"
)

func shell(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", script, err, out)
	}
}

func start(t *testing.T, root string, debounce time.Duration, paths Paths) *Watcher {
	t.Helper()
	w, err := New(root, debounce, time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = w.Close() })
	if err := w.Set(paths); err != nil {
		t.Fatal(err)
	}
	return w
}

func expectSignal(t *testing.T, w *Watcher, after string) {
	t.Helper()
	select {
	case <-w.Changed():
	case <-time.After(time.Minute):
		t.Fatalf("no signal after %q", after)
	}
}

func TestEachEditIsSignalled(t *testing.T) {
	input, node := Paths{Inputs: []string{"/etc/d"}}, Paths{Nodes: []string{"/home/u/f"}}
	for name, c := range map[string]struct {
		paths Paths
		setup string
		edits []string
	}{
		"write, rename into place and remove": {input, "mkdir -p etc/d; : >new",
			[]string{": >etc/d/a", "echo x >>etc/d/a", "mv new etc/d/a", "rm etc/d/a"}},
		"directory appears late": {input, "", []string{"mkdir etc", "mkdir etc/d", ": >etc/d/a"}},
		"directory is replaced": {input, "mkdir -p etc/d new",
			[]string{"mv -T new etc/d", ": >etc/d/a", "mv etc old", "mv old etc", ": >etc/d/b"}},
		"link to the directory is swapped": {input, "mkdir etc v1 v2; ln -s /v1 etc/d; ln -s ../v2 new",
			[]string{": >v1/a", "mv -T new etc/d", ": >v2/a"}},
		"hidden link behind the files is swapped": {input,
			"mkdir -p etc/d/..1 etc/d/..2; ln -s ..1 etc/d/..data; ln -s ..data/a etc/d/a; ln -s ..2 new",
			[]string{"mv -T new etc/d/..data", ": >etc/d/..2/a"}},
		"a directory above is renamed": {input, "mkdir -p etc v1/d; ln -s /v1/d etc/d",
			[]string{"mv v1 v2; ln -sfn /v2/d etc/d", ": >v2/d/a"}},
		"deep in a tree":      {Paths{Trees: []string{"/t"}}, "mkdir -p t/a", []string{": >t/a/.f", "mkdir -p t/a/b/c", ": >t/a/b/c/f"}},
		"link loop is mended": {input, "mkdir etc; ln -s d etc/d", []string{"rm etc/d"}},
		"node behind a linked parent": {node, "mkdir -p var/home/u; ln -s /var/home home; : >var/home/u/f",
			[]string{"chmod 600 var/home/u/f", "mv var/home/u var/home/v"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			root := t.TempDir()
			shell(t, root, c.setup)
			w := start(t, root, 20*time.Millisecond, c.paths)
			for _, edit := range c.edits {
				shell(t, root, edit)
				expectSignal(t, w, edit)
			}
		})
	}
}

func TestOtherPathsDoNotMatter(t *testing.T) {
	root := t.TempDir()
	shell(t, root, "mkdir -p etc/d t/a t/state t/.git; ln -s target etc/link")
	w := start(t, root, time.Hour, Paths{Inputs: []string{"/etc/d"}, Nodes: []string{"/etc/link"}, Trees: []string{"/t"}, Except: "/t/state"})
	for name, want := range map[string]bool{
		"/etc/d/a.yaml": true, "/etc/link": true, "/etc": true,
		"/etc/d/.a.yaml.swp": false, "/etc/other": false, "/etc/target": false, "/var": false,
		"/t/a/.f": true, "/t/state/f": false, "/t/.git/index": false,
	} {
		if got := w.matters(w.fullPath(name)); got != want {
			t.Errorf("matters(%s) = %v", name, got)
		}
	}
}

func TestEndlessEditsAreSignalledAtTheLimit(t *testing.T) {
	root := t.TempDir()
	w, err := New(root, time.Hour, 50*time.Millisecond)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = w.Close() }()
	if err := w.Set(Paths{Nodes: []string{"/f"}}); err != nil {
		t.Fatal(err)
	}
	shell(t, root, ": >f")
	expectSignal(t, w, "an edit that never pauses")
}

func TestWatchesOnDirectoriesThatChangedPlacesCanBeDropped(t *testing.T) {
	root := t.TempDir()
	shell(t, root, "mkdir -p a/d b/d")
	both := Paths{Nodes: []string{"/a/d/f", "/b/d/f"}}
	w := start(t, root, time.Hour, both)
	shell(t, root, "mv a c; mv b a; mv c b")
	for _, paths := range []Paths{both, {}} {
		if err := w.Set(paths); err != nil {
			t.Fatal(err)
		}
	}
	if left := w.fsWatcher.WatchList(); len(left) > 0 {
		t.Errorf("%q are still watched", left)
	}
}

func TestLostEventsAreSignalledAndTakenEvenDuringASet(t *testing.T) {
	w := start(t, t.TempDir(), time.Millisecond, Paths{})
	w.mu.Lock()
	for range 3 {
		select {
		case w.fsWatcher.Errors <- fsnotify.ErrEventOverflow:
		case <-time.After(time.Minute):
			t.Fatal("fsnotify was kept waiting")
		}
	}
	w.mu.Unlock()
	expectSignal(t, w, "an overflow")
}
