package model

import (
	"reflect"
	"slices"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
)

func TestApplyEditsOnlyItsOwnRecords(t *testing.T) {
	for _, tc := range []struct {
		name          string
		format        RecordFormat
		edits         []RecordEdit
		current, want string
	}{
		{"in place", Accounts, []RecordEdit{{Key: "b", After: "b:2"}}, "# b:0\nb:1\nbb:1\n", "# b:0\nb:2\nbb:1\n"},
		{"after an unfinished line", Accounts, []RecordEdit{{Key: "c", After: "c:1"}, {Key: "b", After: "b:1"}}, "a:1", "a:1\nc:1\nb:1\n"},
		{"each repeat goes", Accounts, []RecordEdit{{Key: "a"}}, "a:1\n\nb:1\na:2\n", "\nb:1\n"},
		{"repeats become one", Accounts, []RecordEdit{{Key: "a", After: "a:3"}}, "a:1\nb:1\na:2\n", "a:3\nb:1\n"},
		{"a key, whatever its options", AuthorizedKeys, []RecordEdit{{Key: "ssh-rsa AAAA"}},
			"command=\"echo \\\" ssh-rsa BBBB\" ssh-rsa AAAA me\nssh-rsa BBBB\n", "ssh-rsa BBBB\n"},
	} {
		op := RecordOp{Format: tc.format, Edits: tc.edits}
		got := op.Apply([]byte(tc.current))
		if again := op.Apply(got); string(got) != tc.want || string(again) != tc.want {
			t.Errorf("%s: got %q and then %q, want %q", tc.name, got, again, tc.want)
		}
	}
}

// step gives the work that takes a path, a record and the image from one value to another.
func step(path, from, to string) Work {
	return Work{
		Paths:   []PathOp{{Path: path, Before: Node{Target: from}, After: Node{Target: to}}},
		Records: []RecordOp{{Path: "/etc/passwd", Edits: []RecordEdit{{Key: path, Before: from, After: to}}}},
		OS:      &OSChange{From: config.OS{Image: from}, To: config.OS{Image: to}},
	}
}

func TestReverseAndThen(t *testing.T) {
	first := step("/b", "1", "2")
	apart := step("/b", "1", "3")
	apart.Paths = slices.Concat(step("/a", "2", "3").Paths, first.Paths)
	apart.Records[0].Edits = []RecordEdit{{Key: "/b", Before: "1", After: "2"}, {Key: "/a", Before: "2", After: "3"}}
	for name, tc := range map[string]struct{ got, want Work }{
		"reversed":                     {first.Reverse(), step("/b", "2", "1")},
		"the same path":                {first.Then(step("/b", "2", "3")), step("/b", "1", "3")},
		"another path":                 {first.Then(step("/a", "2", "3")), apart},
		"there and back is still work": {first.Then(first.Reverse()), step("/b", "1", "1")},
		"its operand stays as it was":  {first, step("/b", "1", "2")},
	} {
		if !reflect.DeepEqual(tc.got, tc.want) {
			t.Errorf("%s: got %+v, want %+v", name, tc.got, tc.want)
		}
	}
}

func TestALedgerNeedsEachSavedOriginalOnce(t *testing.T) {
	saved := func(digest string) Node { return Node{Type: File, Content: config.Content{Digest: digest}} }
	ledger := Ledger{Paths: map[string]Claim{
		"/a": {Original: saved("2")}, "/b": {Original: saved("1")}, "/c": {Original: saved("2")},
		"/made": {}, "/dir": {Original: Node{Type: Directory}}, "/shared": {Original: saved(""), Shared: true},
	}}
	if got, want := ledger.Contents(), []config.Content{{Digest: "1"}, {Digest: "2"}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
