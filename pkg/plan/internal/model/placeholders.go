package model

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// While an update is open, a placeholder line keeps each ID that it has freed.
// Or else useradd could give the ID out, and a rollback could not bring its
// account back. Nobody can log in as a placeholder, and plans do not see it.
const placeholderPrefix = "mcagent-held-"

// IsPlaceholder reports whether a line of an account file, or a name, is a placeholder's.
func IsPlaceholder(line string) bool { return strings.HasPrefix(line, placeholderPrefix) }

// WithPlaceholders gives a work that also writes the placeholders. Its reverse removes them.
func (w Work) WithPlaceholders() Work {
	w.Records = slices.Clone(w.Records)
	for i, op := range w.Records {
		w.Records[i].Edits = slices.Concat(op.Edits, op.placeholders())
	}
	return w
}

// PlaceholderRemoval gives the work that removes the placeholders once w is to stay.
func (w Work) PlaceholderRemoval() (removal Work) {
	for _, op := range w.Records {
		var edits []RecordEdit
		for _, edit := range op.placeholders() {
			if edit.After != "" {
				edits = append(edits, RecordEdit{Key: edit.Key, Before: edit.After})
			}
		}
		if len(edits) > 0 {
			removal.Records = append(removal.Records, RecordOp{Path: op.Path, Format: op.Format, Edits: edits, Before: op.After, After: op.After})
		}
	}
	return removal
}

// placeholders has an edit for each ID on the op's Before side. That of an ID which
// stays in use writes no line, and removes any that a superseded update wrote.
func (op RecordOp) placeholders() (edits []RecordEdit) {
	if op.Format != Accounts || op.After.Type != File {
		return nil
	}
	file, before, after := path.Base(op.Path), map[int]IDOwner{}, map[int]IDOwner{}
	for _, edit := range op.Edits {
		maps.Copy(before, IDsIn(file, edit.Before))
		maps.Copy(after, IDsIn(file, edit.After))
	}
	for _, id := range slices.Sorted(maps.Keys(before)) {
		edit := RecordEdit{Key: fmt.Sprint(placeholderPrefix, id)}
		switch _, used := after[id]; {
		case used || id == 0:
		case file == "passwd":
			edit.After = fmt.Sprintf("%s:!:%d:65534:held until mcagent's update ends:/nonexistent:/bin/false", edit.Key, id)
		case file == "group":
			edit.After = fmt.Sprintf("%s:!:%d:", edit.Key, id)
		default:
			edit.After = fmt.Sprintf("%s:%d:%d", edit.Key, id, before[id].Count)
		}
		edits = append(edits, edit)
	}
	return edits
}
