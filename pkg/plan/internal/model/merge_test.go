package model

import "testing"

func TestARollbackKeepsWhatOthersChangedInAnAccountsLine(t *testing.T) {
	for _, c := range []struct{ file, old, ours, theirs, want string }{
		{"group", "adm:x:4:eve", "adm:x:4:ann", "adm:x:4:ann,bob\n", "adm:x:4:bob,eve\n"},
		{"group", "adm:x:4:eve", "adm:x:4:ann", "adm:x:4:ann\n", "adm:x:4:eve\n"},
		{"group", "adm:x:4:eve", "adm:x:4:ann", "", ""},
		{"passwd", "ann:x:9:9::/:/bin/sh", "ann:x:9:9::/:/bin/bash", "ann:x:9:9:Ann:/:/bin/bash\n", "ann:x:9:9:Ann:/:/bin/sh\n"},
		{"shadow", "ann:old:1::", "ann:ours:2::", "ann:theirs:2::\n", "ann:theirs:2::\n"},
		{"shadow", "ann:old:1::", "ann:ours:2::", "ann:theirs:3::\n", "ann:theirs:3::\n"},
	} {
		update := Work{Records: []RecordOp{{Path: "/etc/" + c.file, Format: Accounts, Edits: []RecordEdit{{Key: Accounts.Key(c.old), Before: c.old, After: c.ours}}}}}
		back := update.Reverse().MergingAccounts().Records[0]
		if once := back.Apply([]byte(c.theirs)); string(once) != c.want || string(back.Apply(once)) != c.want {
			t.Errorf("%q becomes %q and then %q, want %q", c.theirs, once, back.Apply(once), c.want)
		}
	}
}

func TestARollbackOfTwoUpdatesKeepsWhatOthersChangedInAnAccountsLine(t *testing.T) {
	type edit struct{ before, after string }
	for name, c := range map[string]struct {
		file          string
		first, second edit
		have, want    string
	}{
		"an edit after both":        {"passwd", edit{"a:x::sh", "a:x::bash"}, edit{"a:x::bash", "a:x::zsh"}, "a:x:Ann:zsh", "a:x:Ann:sh"},
		"an edit between them":      {"passwd", edit{"a:x::sh", "a:x::bash"}, edit{"a:x:Ann:bash", "a:x:Ann:zsh"}, "a:x:Ann:zsh", "a:x:Ann:sh"},
		"the second is not written": {"passwd", edit{"a:x::sh", "a:x::bash"}, edit{"a:x::bash", "a:x::zsh"}, "a:x:Ann:bash", "a:x:Ann:sh"},
		"the second removes it":     {"passwd", edit{"a:x::sh", "a:x::bash"}, edit{"a:x:Ann:bash", ""}, "", "a:x:Ann:sh"},
		"members":                   {"group", edit{"g:x:4:eve,al", "g:x:4:ann"}, edit{"g:x:4:ann,bob", "g:x:4:bob,eve"}, "g:x:4:bob,eve,cy", "g:x:4:bob,cy,eve,al"},
	} {
		work := func(e edit) Work {
			return Work{Records: []RecordOp{{Path: "/etc/" + c.file, Format: Accounts, Edits: []RecordEdit{{Key: c.want[:1], Before: e.before, After: e.after}}}}}
		}
		back := work(c.first).Then(work(c.second)).Reverse().MergingAccounts().Records[0]
		if once := back.Apply([]byte(c.have)); string(once) != c.want+"\n" || string(back.Apply(once)) != string(once) {
			t.Errorf("%s: %q becomes %q and then %q, want %q", name, c.have, once, back.Apply(once), c.want)
		}
	}
}
