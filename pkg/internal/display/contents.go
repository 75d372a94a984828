package display

import (
	"bytes"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

// Detail is how much of a plan to show.
type Detail int

// The levels of detail. None of them shows a secret, or a file that is not world-readable.
const (
	// Abridged cuts long diffs and lists short, and leaves diffs out of a huge plan.
	Abridged Detail = iota
	// NoContents shows no diffs.
	NoContents
	// Full shows every diff and every reason whole.
	Full
)

// The limits that apply to Abridged.
const (
	maxDiffedChanges = 100
	maxDiffLines     = 200
	maxLineBytes     = 400
	maxDiffedSize    = 256 << 10
	maxReasons       = 5
)

// maxFullSize bounds the files that even Full compares line by line.
const maxFullSize = 16 << 20

// diffLine is one line of what is shown under a change. Its text is escaped.
type diffLine struct {
	style Style
	text  string
}

func note(format string, args ...any) []diffLine {
	return []diffLine{{Dim, "(" + fmt.Sprintf(format, args...) + ")"}}
}

// op finds the write to a path, whose links must already be resolved.
func (v *Plan) op(path string) (plan.PathOp, bool) {
	if op := v.Work.PathOp(path); op != nil {
		return *op, true
	}
	return plan.PathOp{}, false
}

// appended shows the lines that come to a shared file and that go from it.
func (v *Plan) appended(name string) []diffLine {
	i := slices.IndexFunc(v.Work.Records, func(op plan.RecordOp) bool { return op.Path == name && len(op.Blocks) > 0 })
	if i < 0 {
		return nil
	}
	op := v.Work.Records[i]
	var old, updated []byte
	for _, block := range op.Blocks {
		if block.After {
			updated = appendOnNewLine(updated, block.Text)
		} else {
			old = appendOnNewLine(old, block.Text)
		}
	}
	blobs := config.MemBlobs{}
	op.Before.Content, op.After.Content = blobs.Add(old), blobs.Add(updated)
	return v.contents(plan.PathOp{Path: name, Before: op.Before, After: op.After}, blobs)
}

func appendOnNewLine(text, lines []byte) []byte {
	if len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n')
	}
	return append(text, lines...)
}

// diff shows what a change does to each of its paths.
func (v *Plan) diff(c policy.Change) []diffLine {
	var out []diffLine
	for _, name := range c.Paths {
		op, ok := v.op(name)
		if !ok {
			if c.Kind != policy.KindUser && c.Kind != policy.KindGroup && c.Kind != policy.KindSSHKeys {
				out = append(out, v.appended(name)...)
			}
			continue
		}
		contents := v.contents(op, v.Blobs)
		if name != c.Name && (len(contents) > 0 || op.Before.Type == plan.File || op.After.Type == plan.File) {
			out = append(out, diffLine{Bold, Escape(name)})
		}
		if op.Before.Target != op.After.Target && op.Before.Target != "" {
			out = append(out, diffLine{Red, "-" + Escape(name+" -> "+op.Before.Target)})
		}
		out = append(out, contents...)
		if op.Before.Target != op.After.Target && op.After.Target != "" {
			out = append(out, diffLine{Green, "+" + Escape(name+" -> "+op.After.Target)})
		}
	}
	return out
}

// contents compares the bytes on the two sides of op, or says why it does not.
func (v *Plan) contents(op plan.PathOp, blobs config.Blobs) []diffLine {
	before, after := op.Before.Content, op.After.Content
	limit := int64(maxDiffedSize)
	if v.Detail == Full {
		limit = maxFullSize
	}
	switch {
	case op.Secret && before == after:
		return nil
	case op.Secret:
		return note("contents hidden: secret")
	case op.After.Type == plan.File && after.Digest == "":
		return note("contents not fetched")
	case op.After.Type == plan.Hardlink, before == after, before.Size == 0 && after.Size == 0:
		return nil
	case !v.worldReadable(op):
		return note("contents hidden: not world-readable")
	case max(before.Size, after.Size) > limit:
		return note("large file, %s", sizes(op))
	}
	old, err := read(op.Before, blobs)
	if err != nil {
		return note("old contents not available")
	}
	updated, err := read(op.After, blobs)
	if err != nil {
		return note("new contents not available")
	}
	if isBinary(old) || isBinary(updated) {
		return note("binary file, %s", sizes(op))
	}
	return v.unified(string(old), string(updated))
}

// worldReadable reports whether every user may read op's file, both before and
// after the write. A directory that cannot be examined counts as private.
func (v *Plan) worldReadable(op plan.PathOp) bool {
	if isPrivate(op.Before) || isPrivate(op.After) {
		return false
	}
	for dir := path.Dir(op.Path); len(dir) > 1; dir = path.Dir(dir) {
		parent, planned := v.op(dir)
		if !planned && v.Stat != nil {
			var err error
			if parent.Before, err = v.Stat(dir); err != nil {
				return false
			}
		}
		if isPrivate(parent.Before) || isPrivate(parent.After) {
			return false
		}
	}
	return true
}

// isPrivate reports whether other users cannot read a file, or enter a directory.
func isPrivate(n plan.Node) bool {
	if n.Type == plan.Directory {
		return n.Mode&0o001 == 0
	}
	return isFile(n) && n.Mode&0o004 == 0
}

// isFile includes a hard link, which has the contents and the mode of the file that it shares.
func isFile(n plan.Node) bool { return n.Type == plan.File || n.Type == plan.Hardlink }

func read(n plan.Node, blobs config.Blobs) ([]byte, error) {
	if n.Content.Size == 0 {
		return nil, nil
	}
	r, err := blobs.Open(n.Content.Digest)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(io.LimitReader(r, n.Content.Size))
}

func isBinary(data []byte) bool {
	return bytes.IndexByte(data, 0) >= 0 || !utf8.Valid(data)
}

func sizes(op plan.PathOp) string {
	switch {
	case !isFile(op.Before):
		return Size(op.After.Content.Size)
	case op.After.Type != plan.File:
		return Size(op.Before.Content.Size)
	}
	return Size(op.Before.Content.Size) + " -> " + Size(op.After.Content.Size)
}

func (v *Plan) unified(old, updated string) []diffLine {
	// Drop the two header lines, since the change's own line names the file.
	rows := strings.Split(strings.TrimSuffix(udiff.Unified("a", "b", old, updated), "\n"), "\n")
	rows = rows[min(2, len(rows)):]
	if len(rows) > 0 && (old == "" || updated == "") {
		rows = rows[1:] // A whole file needs no line numbers.
	}
	var out []diffLine
	for i, row := range rows {
		if v.Detail != Full {
			if i == maxDiffLines {
				return append(out, note("%s; --diff shows all", Count(len(rows)-i, "more line"))...)
			}
			if len(row) > maxLineBytes {
				row = strings.ToValidUTF8(row[:maxLineBytes], "") + "... (--diff shows all)"
			}
		}
		out = append(out, diffLine{rowStyles[row[0]], EscapeLines(row)})
	}
	return out
}

// rowStyles goes by the first character of a row of a diff. Any other row is Plain.
var rowStyles = map[byte]Style{'+': Green, '-': Red, '@': Cyan, '\\': Dim}
