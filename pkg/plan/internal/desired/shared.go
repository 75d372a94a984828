package desired

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

// SharedFile is a file that others write too, and of which we own some records.
// Edits show in the After view once the file is flushed.
type SharedFile struct {
	Real string
	// Have is the file before any edit, and Create what it is made as if it is missing.
	Have, Create model.Node
	// Original has the records before any edit, and OnHost those that the host
	// has. They differ only where the whole file is or was ours.
	Original, OnHost map[string]string
	// EditedKeys has the keys that were set, in order.
	EditedKeys []string
	// RemoveIfEmpty is set if the file goes with its last record.
	RemoveIfEmpty bool
	// HasOurRecords keeps the directories that we made for the file ours.
	HasOurRecords bool

	format model.RecordFormat
	text   []byte
	edited map[string]string
}

// SharedFile opens a shared file by any of its names.
func (s *State) SharedFile(name string, format model.RecordFormat, create model.Node) (*SharedFile, error) {
	file, err := s.Follow(name)
	if err != nil {
		return nil, fmt.Errorf("cannot edit %s: %w", name, err)
	}
	if f := s.shared[file]; f != nil {
		return f, nil
	}
	f := &SharedFile{Real: file, format: format, edited: map[string]string{}, Have: s.After.At(file), Create: create}
	if f.Have.Type != model.File && f.Have.Type != model.Absent {
		return nil, fmt.Errorf("cannot edit %s: it is %s", name, f.Have.Type.Describe())
	}
	f.text, _ = s.After.Read(file)
	f.Original = format.Records(f.text)
	if f.OnHost = f.Original; s.byPath[file] != nil {
		text, _ := s.Before.Read(file)
		f.OnHost = format.Records(text)
	}
	s.shared[file] = f
	return f, nil
}

// Get gives a key's lines with the edits so far, or "".
func (f *SharedFile) Get(key string) string {
	if line, ok := f.edited[key]; ok {
		return line
	}
	return f.Original[key]
}

// Set replaces a key's lines, or with "", removes them.
func (f *SharedFile) Set(key, line string) {
	if _, ok := f.edited[key]; !ok {
		f.EditedKeys = append(f.EditedKeys, key)
	}
	f.edited[key] = line
}

// Keys gives the keys that have lines, sorted.
func (f *SharedFile) Keys() []string {
	keys := model.SortedSet(slices.Collect(maps.Keys(f.Original)), f.EditedKeys)
	return slices.DeleteFunc(keys, func(key string) bool { return f.Get(key) == "" })
}

// Checkpoint gives the records that were set so far.
func (f *SharedFile) Checkpoint() map[string]string { return maps.Clone(f.edited) }

// RevertTo drops the edits that were made since a checkpoint.
func (f *SharedFile) RevertTo(checkpoint map[string]string) {
	f.edited, f.EditedKeys = checkpoint, f.EditedKeys[:len(checkpoint)]
}

func (f *SharedFile) edits() []model.RecordEdit {
	var edits []model.RecordEdit
	for _, key := range f.EditedKeys {
		if f.Original[key] != f.edited[key] {
			edits = append(edits, model.RecordEdit{Key: key, Before: f.Original[key], After: f.edited[key]})
		}
	}
	return edits
}

// result gives the file with its edits.
func (s *State) result(f *SharedFile) model.Node {
	text := model.RecordOp{Format: f.format, Edits: f.edits()}.Apply(f.text)
	node := f.Have
	switch {
	case len(bytes.TrimSpace(text)) == 0 && (f.RemoveIfEmpty || node.Type == model.Absent):
		return model.Node{}
	case node.Type == model.Absent:
		node = f.Create
	}
	node.Content = s.Contents.Add(text)
	return node
}

// Flush shows a file's edits in the After view. Where the whole file is ours,
// they become part of what its path wants.
func (s *State) Flush(f *SharedFile) {
	if len(f.edits()) == 0 {
		return
	}
	if p := s.byPath[f.Real]; p == nil {
		s.After.Set(f.Real, s.result(f))
	} else if p.Deleted == "" {
		s.Set(p, s.result(f))
	}
}

func (s *State) recordOps() []model.RecordOp {
	var ops []model.RecordOp
	for _, file := range slices.Sorted(maps.Keys(s.shared)) {
		f := s.shared[file]
		if edits := f.edits(); len(edits) > 0 && s.byPath[file] == nil {
			ops = append(ops, model.RecordOp{Path: file, Format: f.format, Edits: edits, Before: attributes(f.Have), After: attributes(s.After.At(file))})
		}
	}
	return ops
}

func attributes(node model.Node) model.Node {
	return model.Node{Type: node.Type, Mode: node.Mode, UID: node.UID, GID: node.GID}
}
