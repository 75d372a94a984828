package sample

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/test/rig"
)

func TestMain(m *testing.M) {
	Seed(50)
	m.Run()
}

// A generator that lost a node, or spoilt its text, would let the properties pass on less than they claim.
func TestADrawnConfigDeclaresEachOfItsNodes(t *testing.T) {
	types := map[string]bool{}
	rapid.Check(t, func(r *rapid.T) {
		must := func(err error) {
			if err != nil {
				r.Fatal(err)
			}
		}
		c := Draw(r, true)
		in, err := config.Parse([]config.InputFile{{Name: "a.ign", Data: []byte(c.Ignition(r, "3.2.0", "3.4.0"))}}, config.LoadOptions{})
		must(err)
		merged, err := in.Select()
		must(err)
		resolved, err := merged.Resolve(t.Context(), config.ResolveOptions{})
		must(err)
		for _, n := range c.Nodes {
			types[n.Type] = true
			i := slices.IndexFunc(resolved.Entries, func(e config.Entry) bool { return e.Path == n.Path })
			if i < 0 {
				r.Fatalf("%s is not declared", n.Path)
			}
			if n.Type != "file" || n.Contents == nil {
				continue
			}
			blob, err := resolved.Blobs.Open(resolved.Entries[i].Content.Digest)
			must(err)
			data, err := io.ReadAll(blob)
			must(err)
			must(blob.Close())
			if !bytes.Equal(data, []byte(*n.Contents)) {
				r.Fatalf("%s holds %q, want %q", n.Path, data, *n.Contents)
			}
		}
	})
	rig.Equal(t, "the types that were drawn", fmt.Sprint(slices.Sorted(maps.Keys(types))), "[directory file link]")
}

func TestTreeShowsEachChangeButThoseItIsMeantToSkip(t *testing.T) {
	const setup = `mkdir -p d var skipped u/.ssh; echo a >d/f; ln -s f d/l; printf 'a\nb\n' >u/.ssh/keys`
	for script, shows := range map[string]bool{
		"echo b >d/f": true, "chmod u+x d/f": true, "ln -sfn g d/l": true, "rm d/l; printf f >d/l": true, "mkdir d/new": true, "echo c >>u/.ssh/keys": true,
		"touch d/f": false, ": >var/state": false, ": >skipped/f": false, `printf 'b\na\n' >u/.ssh/keys`: false,
	} {
		root := t.TempDir()
		after := func(script string) map[string]string {
			rig.Must(t, rig.Host("sh", "-ec", `cd "$0"; `+script, root))
			tree, err := Tree(root, "/skipped")
			rig.Must(t, err)
			return tree
		}
		rig.Equal(t, script+" shows", !maps.Equal(after(setup), after(script)), shows)
	}
	_, err := Tree(t.TempDir() + "/missing")
	rig.Equal(t, "a missing root is an error", os.IsNotExist(err), true)
}
