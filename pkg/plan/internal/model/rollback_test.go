package model

import (
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
)

func TestARollbackFitsTheAccountsOfOthers(t *testing.T) {
	type files = map[string]string
	for name, c := range map[string]struct {
		added, removed, host, want files
		note                       string
	}{
		"a primary group stays, without our members": {
			added: files{"group": "dev:x:7:ann", "gshadow": "dev:*::ann"},
			host:  files{"passwd": "de:x:9:7::/:\n", "group": "dev:x:7:ann,bob\n", "gshadow": "dev:*::ann\n"},
			want:  files{"passwd": "de:x:9:7::/:\n", "group": "dev:x:7:bob\n", "gshadow": "dev:*::\n"},
			note:  "group dev stays: it is the primary group of user de",
		},
		"a user goes with its group and its memberships": {
			added: files{"passwd": "al:x:7:7::/:", "group": "al:x:7:"},
			host:  files{"passwd": "al:x:7:7::/:\n", "group": "sudo:x:27:al,bob\nal:x:7:\n", "gshadow": "sudo:*:al:al,bob\n"},
			want:  files{"passwd": "", "group": "sudo:x:27:bob\n", "gshadow": "sudo:*::bob\n"},
		},
		"a user of the image keeps its groups": {
			added: files{"passwd": "core:x:7:7::/:"},
			host:  files{"passwd": "core:x:7:7::/:\n", "../usr/lib/passwd": "core:x:7:7::/:\n", "group": "sudo:x:27:core\n"},
			want:  files{"passwd": "", "../usr/lib/passwd": "core:x:7:7::/:\n", "group": "sudo:x:27:core\n"},
		},
		"a user whose UID is taken waits": {
			removed: files{"passwd": "al:x:7:7::/:", "shadow": "al:*:"},
			host:    files{"passwd": "zed:x:7:7::/:\n", "shadow": ""},
			want:    files{"passwd": "zed:x:7:7::/:\n", "shadow": ""},
			note:    "cannot give al the ID 7 in /etc/passwd: zed has it",
		},
		"a user whose range is taken comes back": {
			removed: files{"passwd": "al:x:7:7::/:", "subuid": "al:100:10"},
			host:    files{"passwd": "", "subuid": "zed:105:10\n"},
			want:    files{"passwd": "al:x:7:7::/:\n", "subuid": "zed:105:10\n"},
			note:    "cannot give al the ID 100 in /etc/subuid: zed has it",
		},
	} {
		var update Work
		for _, file := range SortedSet(slices.Collect(maps.Keys(c.added)), slices.Collect(maps.Keys(c.removed))) {
			edit := RecordEdit{Key: Accounts.Key(c.added[file] + c.removed[file]), Before: c.removed[file], After: c.added[file]}
			update.Records = append(update.Records, RecordOp{Path: "/etc/" + file, Format: Accounts, Edits: []RecordEdit{edit}})
		}
		read := func(file string) ([]byte, error) {
			return []byte(c.host[strings.TrimPrefix(strings.Replace(file, "/usr", "../usr", 1), "/etc/")]), nil
		}
		// A rollback may be repeated.
		for range 2 {
			work, notes, taken := update.Reverse().MergingAccounts().FitToAccounts(read)
			if err := taken["al"]; err != nil {
				notes = append(notes, err.Error())
			}
			for _, op := range work.Records {
				file := path.Base(op.Path)
				c.host[file] = string(op.Apply([]byte(c.host[file])))
			}
			if !maps.Equal(c.host, c.want) || strings.Join(notes, "; ") != c.note {
				t.Errorf("%s: got %q with the notes %q", name, c.host, notes)
			}
		}
	}
}
