package model

import (
	"path"
	"slices"
	"strings"
)

// memberFields lists the fields of each account file that hold names with commas between them.
var memberFields = map[string][]int{"group": {3}, "gshadow": {2, 3}}

// MergingAccounts gives a work whose edits of account files keep what others have
// changed in the same lines, such as a member that was added to a group. That
// suits a rollback, where a line that is on neither side can only be someone's
// edit. It leaves alone the files that earlier has edited too, since those may
// also be as earlier left them.
func (w Work) MergingAccounts(earlier Work) Work {
	w.Records = slices.Clone(w.Records)
	for i, op := range w.Records {
		if op.Format != Accounts || slices.ContainsFunc(earlier.Records, func(other RecordOp) bool { return other.Path == op.Path }) {
			continue
		}
		w.Records[i].Edits = slices.Clone(op.Edits)
		for j := range op.Edits {
			w.Records[i].Edits[j].Merge = true
		}
	}
	return w
}

// result gives the line that an edit leaves in a file with this text.
func (op RecordOp) result(edit RecordEdit, current []byte) string {
	if !edit.Merge || edit.Before == "" || edit.After == "" {
		return edit.After
	}
	line := op.Format.Records(current)[edit.Key]
	if line == "" {
		return "" // Someone has removed the account.
	}
	have, before, after := strings.Split(line, ":"), strings.Split(edit.Before, ":"), strings.Split(edit.After, ":")
	if len(have) != len(before) || len(have) != len(after) || strings.Contains(line, "\n") {
		return edit.After
	}
	// The day of the last change belongs to the password.
	keepsDay := path.Base(op.Path) == "shadow" && len(have) > 2 && have[1] != before[1] && have[1] != after[1]
	for i := range have {
		switch {
		case i == 2 && keepsDay:
		case have[i] == before[i]:
			have[i] = after[i]
		case slices.Contains(memberFields[path.Base(op.Path)], i):
			have[i] = mergeMembers(have[i], before[i], after[i])
		}
	}
	return strings.Join(have, ":")
}

// mergeMembers makes in one list the change that leads from before to after.
func mergeMembers(have, before, after string) string {
	split := func(list string) []string { return strings.FieldsFunc(list, func(r rune) bool { return r == ',' }) }
	from, to := split(before), split(after)
	members := slices.DeleteFunc(split(have), func(name string) bool { return slices.Contains(from, name) && !slices.Contains(to, name) })
	for _, name := range to {
		if !slices.Contains(from, name) && !slices.Contains(members, name) {
			members = append(members, name)
		}
	}
	return strings.Join(members, ",")
}
