package test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/mcagent/mcagent/test/rig"
	"github.com/mcagent/mcagent/test/sample"
)

func TestMain(m *testing.M) {
	sample.Seed(40)
	m.Run()
}

// world is one run of a property.
type world struct {
	*runner
	t   *rapid.T
	dir string
}

func forAll(t *testing.T, property func(*world)) {
	t.Helper()
	t.Parallel()
	binary := rig.Binary(t)
	rapid.Check(t, func(rt *rapid.T) { property(&world{&runner{t: rt, binary: binary}, rt, t.TempDir()}) })
}

// host makes a tree that has files, accounts and units of its own where the samples have theirs.
func (w *world) host() string {
	root, err := os.MkdirTemp(w.dir, "root")
	must(w.t, err)
	writeAccounts(w.t, root, "core")
	writeFile(w.t, root+"/etc/shipped", "as shipped\n", 0o640)
	_ = unix.Setxattr(root+"/etc/shipped", sample.Attribute, []byte("kept"), 0) // not each file system has them
	writeFile(w.t, root+"/etc/shipped.d/theirs", "theirs\n", 0o644)
	writeFile(w.t, root+"/home/core/.ssh/authorized_keys", "ssh-ed25519 AAAA0 theirs\n", 0o600)
	must(w.t, os.Symlink("shipped.d/theirs", root+"/etc/shipped.link"))
	for _, name := range []string{"vendor.service", "wanted.service", "serial@.service"} {
		writeFile(w.t, root+"/usr/lib/systemd/system/"+name, "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n", 0o644)
	}
	wants := root + "/etc/systemd/system/multi-user.target.wants"
	must(w.t, os.MkdirAll(wants, 0o755))
	must(w.t, os.Symlink("/usr/lib/systemd/system/wanted.service", wants+"/wanted.service"))
	return root
}

func (w *world) draw() sample.Config { return sample.Draw(w.t, os.Geteuid() == 0) }

// spell writes a config in a new spelling, and gives the file.
func (w *world) spell(c sample.Config) string {
	file := filepath.Join(w.dir, "config.ign")
	writeFile(w.t, file, c.Ignition(w.t, "3.1.0", "3.4.0", "3.6.0"), 0o644)
	return file
}

func (w *world) apply(root string, c sample.Config) { w.run(0, "apply", "--root", root, w.spell(c)) }

func (w *world) tree(root string) map[string]string {
	// A dropped user's home stays.
	tree, err := sample.Tree(root, "/home/deploy")
	must(w.t, err)
	return tree
}

func (w *world) wantTree(root string, want map[string]string) {
	if diff := cmp.Diff(want, w.tree(root)); diff != "" {
		w.t.Fatalf("-want +got:\n%s", diff)
	}
}

func TestAThenBEqualsBAlone(t *testing.T) {
	forAll(t, func(w *world) {
		a, b, both, alone := w.draw(), w.draw(), w.host(), w.host()
		w.apply(both, a)
		w.apply(both, b)
		w.apply(alone, b)
		w.wantTree(both, w.tree(alone))
		w.run(0, "verify", "--root", both)
		if saved, _ := filepath.Glob(both + "/var/lib/mcagent/overwritten/*/*"); len(saved) > 0 {
			w.t.Fatalf("our own writes were taken for edits by hand: %q", saved)
		}
	})
}

func TestAConfigThatDeclaresNothingRestoresTheHost(t *testing.T) {
	forAll(t, func(w *world) {
		root := w.host()
		before := w.tree(root)
		w.apply(root, w.draw())
		w.apply(root, w.draw())
		w.apply(root, sample.Config{})
		w.wantTree(root, before)
	})
}

func TestApplyingTwiceDoesNothing(t *testing.T) {
	forAll(t, func(w *world) {
		root, file := w.host(), w.spell(w.draw())
		w.run(0, "apply", "--root", root, file)
		before := stamps(w.t, root)
		w.run(0, "apply", "--root", root, file)
		if diff := cmp.Diff(before, stamps(w.t, root)); diff != "" {
			w.t.Fatalf("something was written:\n%s", diff)
		}
	})
}

// stamps differs after any write to anything below root.
func stamps(t testingT, root string) map[string]unix.Timespec {
	all := map[string]unix.Timespec{}
	must(t, filepath.WalkDir(root, func(name string, _ os.DirEntry, err error) error {
		var st unix.Stat_t
		if err == nil {
			err = unix.Lstat(name, &st)
		}
		all[name[len(root):]] = st.Ctim
		return err
	}))
	return all
}

func TestAnotherSpellingPlansNothing(t *testing.T) {
	forAll(t, func(w *world) {
		root, c := w.host(), w.draw()
		w.apply(root, c)
		if p := w.plan("--root", root, "--policy", "strict", w.spell(c)); len(p.Changes)+len(p.Actions) > 0 {
			w.t.Fatalf("got the plan %+v", p)
		}
	})
}
