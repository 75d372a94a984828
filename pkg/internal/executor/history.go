package executor

import "github.com/mcagent/mcagent/pkg/internal/store"

// HistoryEntry is a generation that the host has had.
type HistoryEntry struct {
	Record
	// Entry is its name, which no other entry has.
	Entry string `json:"entry"`
	// By is the user who applied it. It is empty for a daemon, whose Source and Name say where it came from.
	By      string         `json:"by,omitempty"`
	Changed []store.Change `json:"changed,omitempty"`
}

// History lists the generations that are kept, oldest first.
func (e *Engine) History() ([]HistoryEntry, error) {
	s, err := e.store.Load()
	if err != nil {
		return nil, err
	}
	entries := make([]HistoryEntry, len(s.History))
	for i, name := range s.EntryNames() {
		g := &s.History[i]
		// A list that is lost, as to an earlier release's pruning, must not hide the history.
		changed, _ := e.store.ChangesOf(g)
		entries[i] = HistoryEntry{Record: recordOf(g), Entry: name, By: g.By, Changed: changed}
	}
	return entries, nil
}
