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
		back := update.Reverse().MergingAccounts(Work{}).Records[0]
		if once := back.Apply([]byte(c.theirs)); string(once) != c.want || string(back.Apply(once)) != c.want {
			t.Errorf("%q becomes %q and then %q, want %q", c.theirs, once, back.Apply(once), c.want)
		}
		if got := update.Reverse().MergingAccounts(update).Records[0].Apply([]byte(c.theirs)); string(got) != c.old+"\n" {
			t.Errorf("after two updates, %q becomes %q", c.theirs, got)
		}
	}
}
