package store

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/blob"
	"github.com/mcagent/mcagent/pkg/policy"
)

// EntryNames gives each entry of the history a name of its own, such as "6.1" and "6.2".
// A number alone is not enough: each source counts by itself, and a daemon
// returns to its own number after a hold.
func (s *State) EntryNames() []string {
	names := make([]string, len(s.History))
	for i, occurrence := range occurrences(s.History) {
		names[i] = fmt.Sprintf("%d.%d", s.History[i].Number, occurrence)
	}
	return names
}

// ShortName is one of the entries' names, less its ".1" if no other entry has its number.
func ShortName(names []string, i int) string {
	number, first := strings.CutSuffix(names[i], ".1")
	if first && !slices.ContainsFunc(names[i+1:], func(name string) bool { return strings.HasPrefix(name, number+".") }) {
		return number
	}
	return names[i]
}

// occurrences counts for the entries that lack an Occurrence, as those of an earlier release do.
func occurrences(history []Generation) []int {
	list, last := make([]int, len(history)), map[uint64]int{}
	for i, g := range history {
		last[g.Number] = max(g.Occurrence, last[g.Number]+1)
		list[i] = last[g.Number]
	}
	return list
}

// AddToHistory appends a generation, and keeps the last few. No entry's name changes.
func (s *State) AddToHistory(g Generation, kept int) {
	s.History = append(s.History, g)
	for i, occurrence := range occurrences(s.History) {
		s.History[i].Occurrence = occurrence
	}
	s.History = s.History[max(0, len(s.History)-kept):]
}

// Change names one thing that an update changed. It holds no contents.
type Change struct {
	Kind policy.Kind `json:"kind"`
	Name string      `json:"name,omitempty"`
	Op   policy.Op   `json:"op"`
}

// ChangesOf reads what a generation's update changed. An earlier release recorded nothing.
func (s *Store) ChangesOf(g *Generation) (changes []Change, err error) {
	if g.Changed == "" {
		return nil, nil
	}
	data, err := blob.ReadAll(s.Blobs, g.Changed)
	if err == nil {
		err = json.Unmarshal(data, &changes)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read what generation %d changed: %w", g.Number, err)
	}
	return changes, nil
}
