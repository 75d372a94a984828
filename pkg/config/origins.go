package config

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/document"
)

// Origins records where values came from, in a form that only
// [Resolved.Explain] reads. It is one string, so that storing it costs little.
type Origins string

// A line of Origins is a document, numbered from 0 in the order of the lines:
//
//	@FRAGMENT|FILE
//
// or else an item, whose fields each have their value and then those overridden:
//
//	=NAME|FIELD,HOW,VALUE,DOCUMENT,LINE,VALUE,DOCUMENT,LINE|FIELD,...
//
// HOW is "k" for Kept. The separators and % are percent-encoded in text.
type originWriter struct {
	buf, line []byte
	documents map[*document.Source]int
}

func (w *originWriter) begin(name string) { w.line = appendEscaped(append(w.line[:0], '='), name) }

func (w *originWriter) end() { w.buf = append(append(w.buf, w.line...), '\n') }

// item records each field of n.
func (w *originWriter) item(name string, n *document.Node) {
	w.begin(name)
	w.value("name", Explicit, n.Get("name").Str(), n)
	w.fields(n)
	w.end()
}

func (w *originWriter) fields(n *document.Node) {
	for _, kid := range n.Items() {
		if kid.Key != "path" && kid.Key != "name" {
			w.field(kid)
		}
	}
}

func (w *originWriter) field(n *document.Node) {
	values := []*document.Node{n}
	if n.Kind == document.List {
		values = n.Kids
	}
	for _, v := range values {
		w.value(n.Key, Explicit, shown(n.Key, v), v)
		for old := v.Overrode; old != nil; old = old.Overrode {
			w.place(shown(n.Key, old), old)
		}
	}
}

// entryType records the type of an entry, and any other type that it replaced.
func (w *originWriter) entryType(d declaredPath) {
	w.value("type", Explicit, string(d.kind), d.node)
	for old := d.node.Overrode; old != nil && !d.ofUnit; old = old.Overrode {
		if kind := declaredType(old); kind != declaredType(d.node) {
			w.place(string(kind), old)
		}
	}
}

func declaredType(n *document.Node) EntryType {
	switch path := n.Path(); {
	case strings.Contains(path, "absent["):
		return Deleted
	case strings.Contains(path, "directories["):
		return Directory
	case n.Get("hard").True():
		return Hardlink
	case n.Get("target") != nil:
		return Symlink
	}
	return File
}

func (w *originWriter) value(field string, how How, value string, n *document.Node) {
	w.line = append(append(append(w.line, '|'), field...), ',')
	if how == Kept {
		w.line = append(w.line, 'k')
	}
	w.place(value, n)
}

func (w *originWriter) place(value string, n *document.Node) {
	source := n.Source()
	number, ok := w.documents[source]
	if !ok {
		if w.documents == nil {
			w.documents = map[*document.Source]int{}
		}
		number = len(w.documents)
		w.documents[source] = number
		w.buf = appendEscaped(append(w.buf, '@'), source.Fragment)
		w.buf = append(appendEscaped(append(w.buf, '|'), source.File), '\n')
	}
	w.line = appendEscaped(append(w.line, ','), value)
	w.line = strconv.AppendInt(append(w.line, ','), int64(number), 10)
	w.line = strconv.AppendInt(append(w.line, ','), int64(n.Line), 10)
}

// shown returns what may be told of a field's value.
func shown(field string, n *document.Node) string {
	switch field {
	case "contents", "append":
		if n.Kind == document.Map && isRemote(n) {
			return redact(sourceOf(n))
		}
		return ""
	case "passwordHash", "sshAuthorizedKeys":
		return ""
	case "mode":
		mode, _ := n.Int()
		return formatMode(mode)
	case "user", "group":
		return n.Get("id").Str() + n.Get("name").Str()
	case "notify":
		// A command's arguments may be private.
		return ""
	case "dropins":
		return n.Get("name").Str()
	}
	return n.Text
}

func appendEscaped(b []byte, text string) []byte {
	const digits = "0123456789abcdef"
	for i := range len(text) {
		if c := text[i]; c == '%' || c == ',' || c == '|' || c == '\n' {
			b = append(b, '%', digits[c>>4], digits[c&0xf])
		} else {
			b = append(b, c)
		}
	}
	return b
}

func unescape(text string) string {
	plain, _ := url.PathUnescape(text)
	return plain
}

// of returns the origins recorded under name.
func (o Origins) of(name string) []Origin {
	var documents []Place
	prefix := string(appendEscaped([]byte("="), name)) + "|"
	for line := range strings.SplitSeq(string(o), "\n") {
		if rest, ok := strings.CutPrefix(line, "@"); ok {
			fragment, file, _ := strings.Cut(rest, "|")
			documents = append(documents, Place{Fragment: unescape(fragment), File: unescape(file)})
		} else if rest, ok := strings.CutPrefix(line, prefix); ok {
			return parseOrigins(rest, documents)
		}
	}
	return nil
}

func parseOrigins(fields string, documents []Place) []Origin {
	var origins []Origin
	for field := range strings.SplitSeq(fields, "|") {
		parts := strings.Split(field, ",")
		var values []Override
		for i := 2; i+2 < len(parts); i += 3 {
			v := Override{Value: unescape(parts[i])}
			if n, err := strconv.Atoi(parts[i+1]); err == nil && n >= 0 && n < len(documents) {
				v.Place = documents[n]
			}
			v.Line, _ = strconv.Atoi(parts[i+2])
			values = append(values, v)
		}
		if len(values) == 0 {
			continue
		}
		o := Origin{Field: parts[0], How: Explicit, Value: values[0].Value, Place: values[0].Place}
		if parts[1] == "k" {
			o.How = Kept
		}
		o.Overrode = append(o.Overrode, values[1:]...)
		origins = append(origins, o)
	}
	return origins
}
