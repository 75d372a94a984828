package model

import (
	"strings"
	"testing"
)

func TestAPlaceholderKeepsAFreedIDUntilTheUpdateEnds(t *testing.T) {
	const other = "root:x:0:0::/root:/bin/sh\n"
	for file, c := range map[string]struct{ line, held string }{
		"passwd": {"ann:x:1001:1001::/home/ann:/bin/sh", "mcagent-held-1001:!:1001:"},
		"group":  {"ann:x:1001:", "mcagent-held-1001:!:1001:\n"},
		"subuid": {"ann:100000:65536", "mcagent-held-100000:100000:65536\n"},
	} {
		exists := Node{Type: File}
		removal := Work{Records: []RecordOp{{Path: "/etc/" + file, Format: Accounts, Edits: []RecordEdit{{Key: "ann", Before: c.line}}, Before: exists, After: exists}}}
		before := other + c.line + "\n"
		open := removal.WithPlaceholders().Records[0].Apply([]byte(before))
		if !strings.Contains(string(open), c.held) || len(Accounts.Records(open)) != 1 || len(removal.WithPlaceholders().NewIDs()) != 0 {
			t.Errorf("%s has %q while the update is open", file, open)
		}
		for end, e := range map[string]struct {
			work Work
			want string
		}{
			"a commit":                 {removal.PlaceholderRemoval(), other},
			"a rollback":               {removal.WithPlaceholders().Reverse(), before},
			"an update that undoes it": {removal.Then(removal.Reverse()).WithPlaceholders(), before},
		} {
			op := e.work.Records[0]
			if got, err := string(op.Apply(open)), op.CheckIDs(open); got != e.want || err != nil {
				t.Errorf("after %s, %s has %q, %v", end, file, got, err)
			}
		}
	}
}
