package butane

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"strings"

	"github.com/mcagent/mcagent/pkg/config/internal/ignition"
	"github.com/mcagent/mcagent/pkg/internal/document"
)

// A grove adds the contents of trees to a storage section. An entry that the
// section declares for the same path gives its attributes.
type grove struct {
	*Translator
	storage *document.Node
	// declared has each entry by path, and lists the list that it is in.
	declared map[string]*document.Node
	lists    map[string]string
}

func (t *Translator) translateTrees(storage *document.Node) {
	trees := storage.Take("trees")
	if trees == nil {
		return
	}
	g := grove{t, storage, map[string]*document.Node{}, map[string]string{}}
	for _, list := range []string{"files", "directories", "links"} {
		for _, n := range storage.Get(list).Items() {
			p := path.Clean(n.Get("path").Str())
			g.declared[p], g.lists[p] = n, list
		}
	}
	for _, n := range trees.Kids {
		if dir, ok := t.locate(n, n.Get("local").Text); ok {
			g.walk(n, dir)
		}
	}
}

func (g *grove) walk(n *document.Node, dir string) {
	err := fs.WalkDir(g.files.FS(), dir, func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case g.Full():
			return fs.SkipAll
		case name == dir && !d.IsDir():
			return errors.New("it is not a directory")
		}
		below := name
		if dir != "." {
			below = strings.TrimPrefix(name, dir)
		}
		return g.add(n, name, path.Join("/", n.Get("path").Str(), below), d)
	})
	if err != nil {
		g.localError(n, dir, err)
	}
}

func (g *grove) add(n *document.Node, name, dest string, d fs.DirEntry) error {
	info, err := d.Info()
	switch {
	case err != nil:
		return err
	case d.IsDir():
		if dest != "/" && (n.Get("dirMode") != nil || n.Get("user") != nil || n.Get("group") != nil) {
			g.fill(n, "directories", dest, nil, cmp.Or(n.Get("dirMode").As("mode"), n.Derive(document.Number, "mode", "0755")))
		}
	case d.Type() == fs.ModeSymlink:
		target, err := g.files.Readlink(name)
		if err != nil {
			return err
		}
		g.fill(n, "links", dest, n.Derive(document.String, "target", target), nil)
	default:
		mode := n.Get("fileMode").As("mode")
		if mode == nil {
			mode = n.Derive(document.Number, "mode", "0644")
			if info.Mode()&0o111 != 0 {
				mode.Text = "0755"
			}
		}
		g.fill(n, "files", dest, ignition.NewResource(n, "contents", []byte(g.readLocal(n, name))), mode)
	}
	return nil
}

// fill gives the entry at dest its body, and the attributes that it lacks.
func (g *grove) fill(n *document.Node, list, dest string, body, mode *document.Node) {
	entry := g.declared[dest]
	switch {
	case entry == nil:
		entry = n.Derive(document.Map, "", "", n.Derive(document.String, "path", dest))
		entries := g.storage.Ensure(document.List, list)
		entries.Kids, g.declared[dest], g.lists[dest] = append(entries.Kids, entry), entry, list
	case g.lists[dest] != list || entry.Get("target") != nil || entry.Get("contents", "source") != nil:
		g.Errorf(n, "the tree has %s, which line %d declares too", dest, entry.Line)
		return
	}
	// The entry may say how the tree's file is compressed, and what its hash is.
	for _, field := range entry.Get("contents").Items() {
		body.Put(field)
	}
	entry.Put(body)
	for _, attribute := range []*document.Node{mode, n.Get("user"), n.Get("group")} {
		if attribute != nil && entry.Get(attribute.Key) == nil {
			entry.Put(attribute.Edit(func(kid *document.Node) *document.Node { return kid }))
		}
	}
}
