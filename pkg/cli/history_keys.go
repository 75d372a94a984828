package cli

import (
	"fmt"

	"github.com/mcagent/mcagent/pkg/internal/executor"
	"github.com/mcagent/mcagent/pkg/internal/revocation"
)

// historyEntry is a generation, with the SSH keys that a pool had removed or restored while the host was on it.
type historyEntry struct {
	executor.HistoryEntry
	KeyEdits []revocation.Event `json:"sshKeyEdits,omitempty"`
}

// withKeyEdits gives the oldest generation also the edits that came before it.
func withKeyEdits(records []executor.HistoryEntry, edits []revocation.Event) []historyEntry {
	entries := make([]historyEntry, len(records))
	for i, r := range records {
		entries[i].HistoryEntry = r
		for len(edits) > 0 && (i == len(records)-1 || edits[0].Time.Before(records[i+1].Time)) {
			entries[i].KeyEdits, edits = append(entries[i].KeyEdits, edits[0]), edits[1:]
		}
	}
	return entries
}

func (a *app) printKeyEdits(edits []revocation.Event) error {
	var rows [][]string
	for _, e := range edits {
		verb := "revoked"
		if e.Restored {
			verb = "restored"
		}
		for _, k := range e.Keys {
			rows = append(rows, []string{k.Fingerprint, k.User, verb, showTime(e.Time), e.Path})
		}
	}
	if len(rows) == 0 {
		return nil
	}
	fmt.Fprintln(a.stdout)
	return a.printTable([]string{"SSH KEY", "USER", "THE POOL", "AT", "IN"}, rows)
}
