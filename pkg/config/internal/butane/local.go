package butane

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/mcagent/mcagent/pkg/config/internal/ignition"
	"github.com/mcagent/mcagent/pkg/internal/document"
)

// translateResources turns inline and local into data URLs.
func (t *Translator) translateResources(doc *document.Node) {
	for _, at := range resourcePaths() {
		each(doc, at, func(resource *document.Node) {
			inline, local := resource.Take("inline"), resource.Take("local")
			from, text := inline, inline.Str()
			switch {
			case inline == nil && local == nil:
				return
			case resource.Get("source") != nil || inline != nil && local != nil:
				t.Errorf(resource, "only one of source, inline and local may be given")
				return
			case local != nil:
				from, text = local, t.readLocal(local, local.Text)
			}
			resource.Put(ignition.NewResource(from, "", []byte(text)).Get("source"))
		})
	}
}

func (t *Translator) translateLocalText(doc *document.Node) {
	contents := func(n *document.Node) {
		switch local := n.Take("contentsLocal"); {
		case local == nil:
		case n.Get("contents") != nil:
			t.Errorf(n, "only one of contents and contents_local may be given")
		default:
			n.Put(local.Derive(document.String, "contents", t.readLocal(local, local.Text)))
		}
	}
	each(doc, "systemd.units", contents)
	each(doc, "systemd.units.dropins", contents)
	each(doc, "passwd.users", func(user *document.Node) {
		for _, local := range user.Take("sshAuthorizedKeysLocal").Items() {
			keys := user.Ensure(document.List, "sshAuthorizedKeys")
			keys.Kids = append(keys.Kids, local.Derive(document.String, "", t.readLocal(local, local.Text)))
		}
	})
}

// locate returns name as a path inside t.files, which it opens if need be.
func (t *Translator) locate(at *document.Node, name string) (string, bool) {
	name = path.Clean(strings.TrimLeft(name, "/"))
	switch {
	case t.Full():
	case t.FilesDir == "":
		t.Errorf(at, "a local file needs --files-dir; for a cluster, apply what `mcagent render --files-dir DIR` prints")
	case name == ".." || strings.HasPrefix(name, "../"):
		t.Errorf(at, "the path leads out of the files directory")
	case t.files != nil:
		return name, true
	default:
		var err error
		if t.files, err = os.OpenRoot(t.FilesDir); err == nil {
			return name, true
		}
		t.Errorf(at, "cannot use the files directory: %w", err)
	}
	return "", false
}

func (t *Translator) closeFiles() {
	if t.files != nil {
		_ = t.files.Close()
		t.files = nil
	}
}

// readLocal returns a local file's contents, or reports why it cannot.
func (t *Translator) readLocal(at *document.Node, name string) string {
	name, ok := t.locate(at, name)
	if !ok {
		return ""
	}
	t.LocalFiles = append(t.LocalFiles, name)
	text, err := t.read(name)
	if err != nil {
		t.localError(at, name, err)
	}
	return text
}

func (t *Translator) read(name string) (string, error) {
	// Opening a pipe would wait for ever.
	info, err := t.files.Stat(name)
	if err != nil {
		return "", err
	} else if !info.Mode().IsRegular() {
		return "", errors.New("it is not a regular file")
	}
	f, err := t.files.Open(name)
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := t.Parser.ReadWhole(f, info.Size(), t.CheckFile)
	if err != nil {
		return "", err
	}
	return text, t.Parser.Spend(len(text))
}

func (t *Translator) localError(at *document.Node, name string, err error) {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if len(name) > 255 || strings.Contains(name, "\n") {
		// These are contents, given in place of a name.
		name = "the local file"
	}
	t.Errorf(at, "cannot read %s in %s: %w", name, t.FilesDir, err)
}
