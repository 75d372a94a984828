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

// propertyRun is one run of a property.
type propertyRun struct {
	*runner
	t   *rapid.T
	dir string
}

func forAll(t *testing.T, property func(*propertyRun)) {
	t.Helper()
	t.Parallel()
	binary := rig.Binary(t)
	rapid.Check(t, func(rt *rapid.T) { property(&propertyRun{&runner{t: rt, binary: binary}, rt, t.TempDir()}) })
}

// host makes a tree that has files, accounts and units of its own where the samples have theirs.
func (p *propertyRun) host() string {
	root, err := os.MkdirTemp(p.dir, "root")
	must(p.t, err)
	writeAccounts(p.t, root, "core")
	writeFile(p.t, root+"/etc/shipped", "as shipped\n", 0o640)
	_ = unix.Setxattr(root+"/etc/shipped", sample.Attribute, []byte("kept"), 0) // not each file system has them
	writeFile(p.t, root+"/etc/shipped.d/theirs", "theirs\n", 0o644)
	writeFile(p.t, root+"/home/core/.ssh/authorized_keys", "ssh-ed25519 AAAA0 theirs\n", 0o600)
	must(p.t, os.Symlink("shipped.d/theirs", root+"/etc/shipped.link"))
	for _, name := range []string{"vendor.service", "wanted.service", "serial@.service"} {
		writeFile(p.t, root+"/usr/lib/systemd/system/"+name, "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n", 0o644)
	}
	wants := root + "/etc/systemd/system/multi-user.target.wants"
	must(p.t, os.MkdirAll(wants, 0o755))
	must(p.t, os.Symlink("/usr/lib/systemd/system/wanted.service", wants+"/wanted.service"))
	return root
}

func (p *propertyRun) draw() sample.Config { return sample.Draw(p.t, os.Geteuid() == 0) }

// writeConfig writes a config in a newly drawn encoding, and gives the file.
func (p *propertyRun) writeConfig(c sample.Config) string {
	file := filepath.Join(p.dir, "config.ign")
	writeFile(p.t, file, c.Ignition(p.t, "3.1.0", "3.4.0", "3.6.0"), 0o644)
	return file
}

func (p *propertyRun) apply(root string, c sample.Config) {
	p.run(0, "apply", "--root", root, p.writeConfig(c))
}

func (p *propertyRun) tree(root string) map[string]string {
	// A dropped user's home stays.
	tree, err := sample.Tree(root, "/home/deploy")
	must(p.t, err)
	return tree
}

func (p *propertyRun) wantTree(root string, want map[string]string) {
	if diff := cmp.Diff(want, p.tree(root)); diff != "" {
		p.t.Fatalf("-want +got:\n%s", diff)
	}
}

func TestAThenBEqualsBAlone(t *testing.T) {
	forAll(t, func(p *propertyRun) {
		a, b, both, alone := p.draw(), p.draw(), p.host(), p.host()
		p.apply(both, a)
		p.apply(both, b)
		p.apply(alone, b)
		p.wantTree(both, p.tree(alone))
		p.run(0, "verify", "--root", both)
		if saved, _ := filepath.Glob(both + "/var/lib/mcagent/overwritten/*/*"); len(saved) > 0 {
			p.t.Fatalf("our own writes were taken for edits by hand: %q", saved)
		}
	})
}

func TestAConfigThatDeclaresNothingRestoresTheHost(t *testing.T) {
	forAll(t, func(p *propertyRun) {
		root := p.host()
		before := p.tree(root)
		p.apply(root, p.draw())
		p.apply(root, p.draw())
		p.apply(root, sample.Config{})
		p.wantTree(root, before)
	})
}

func TestApplyingTwiceDoesNothing(t *testing.T) {
	forAll(t, func(p *propertyRun) {
		root, file := p.host(), p.writeConfig(p.draw())
		p.run(0, "apply", "--root", root, file)
		before := changeTimes(p.t, root)
		p.run(0, "apply", "--root", root, file)
		if diff := cmp.Diff(before, changeTimes(p.t, root)); diff != "" {
			p.t.Fatalf("something was written:\n%s", diff)
		}
	})
}

// changeTimes differs after any write to anything below root.
func changeTimes(t testingT, root string) map[string]unix.Timespec {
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
	forAll(t, func(p *propertyRun) {
		root, c := p.host(), p.draw()
		p.apply(root, c)
		if next := p.plan("--root", root, "--policy", "strict", p.writeConfig(c)); len(next.Changes)+len(next.Actions) > 0 {
			p.t.Fatalf("got the plan %+v", next)
		}
	})
}
