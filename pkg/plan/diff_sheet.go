package plan

import (
	"bytes"
	"fmt"
	"slices"
)

// sheet is a file of which we own some lines, while they are being edited.
type sheet struct {
	path   string
	format RecordFormat
	// text and first are the file and its records before any edit.
	text  []byte
	first map[string]string
	// onHost has the host's records. They differ from first where the whole file is or was ours.
	onHost map[string]string
	// edited has the records that were set, and keys their order.
	edited map[string]string
	keys   []string
	// have is the file before any edit, and create what it is made as if it is missing.
	have, create Node
	// made is set if the file goes with its last line.
	made bool
	// holdsOurs is set if the file's directory has to stay ours.
	holdsOurs bool
}

// sheet opens a shared file by any of its names.
func (d *differ) sheet(name string, format RecordFormat, create Node) (*sheet, error) {
	file, err := d.follow(name)
	if err != nil {
		return nil, fmt.Errorf("cannot edit %s: %w", name, err)
	}
	if s := d.sheets[file]; s != nil {
		return s, nil
	}
	s := &sheet{path: file, format: format, edited: map[string]string{}, have: d.after.at(file), create: create}
	if s.have.Type != File && s.have.Type != Absent {
		return nil, fmt.Errorf("cannot edit %s: it is %s", name, describe(s.have.Type))
	}
	s.text, _ = d.after.Read(file)
	s.first = format.records(s.text)
	if s.onHost = s.first; d.items[file] != nil {
		text, _ := d.before.Read(file)
		s.onHost = format.records(text)
	}
	d.sheets[file] = s
	return s, nil
}

func (s *sheet) get(key string) string {
	if line, ok := s.edited[key]; ok {
		return line
	}
	return s.first[key]
}

// set replaces a key's lines, or with "", removes them.
func (s *sheet) set(key, line string) {
	if _, ok := s.edited[key]; !ok {
		s.keys = append(s.keys, key)
	}
	s.edited[key] = line
}

// all gives the keys that have lines, sorted.
func (s *sheet) all() []string {
	keys := slices.Concat(sortedKeys(s.first), s.keys)
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return s.get(key) == "" })
}

func (s *sheet) edits() []RecordEdit {
	var edits []RecordEdit
	for _, key := range s.keys {
		if s.first[key] != s.edited[key] {
			edits = append(edits, RecordEdit{Key: key, Before: s.first[key], After: s.edited[key]})
		}
	}
	return edits
}

// result gives the file with its edits.
func (d *differ) result(s *sheet) Node {
	text := RecordOp{Format: s.format, Edits: s.edits()}.Apply(s.text)
	node := s.have
	switch {
	case len(bytes.TrimSpace(text)) == 0 && (s.made || node.Type == Absent):
		return Node{}
	case node.Type == Absent:
		node = s.create
	}
	node.Content = d.made.Add(text)
	return node
}

// flush shows a sheet's edits in the view. Where the whole file is ours, they go into its item.
func (d *differ) flush(s *sheet) {
	if len(s.edits()) == 0 {
		return
	}
	if it := d.items[s.path]; it != nil {
		d.put(it, d.result(s))
	} else {
		d.after.set(s.path, d.result(s))
	}
}

func (d *differ) recordOps() []RecordOp {
	var ops []RecordOp
	for _, file := range sortedKeys(d.sheets) {
		s := d.sheets[file]
		if edits := s.edits(); len(edits) > 0 && d.items[file] == nil {
			ops = append(ops, RecordOp{Path: file, Format: s.format, Edits: edits, Before: attributes(s.have), After: attributes(d.after.at(file))})
		}
	}
	return ops
}

func attributes(node Node) Node {
	return Node{Type: node.Type, Mode: node.Mode, UID: node.UID, GID: node.GID}
}
