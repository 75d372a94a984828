package store

import (
	"encoding/json"
	"fmt"
	"testing"
)

func TestNoTwoEntriesHaveOneNameAndNoNameChanges(t *testing.T) {
	// An earlier release stored a server's 5, a hold's 6, and the server's 5 again.
	var s State
	if err := json.Unmarshal([]byte(`{"history":[{"number":5},{"number":6},{"number":5}]}`), &s); err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(s.EntryNames()); got != "[5.1 6.1 5.2]" {
		t.Errorf("the stored entries are %s", got)
	}
	s.AddToHistory(Generation{Mark: Mark{Number: 6}}, 4)
	s.AddToHistory(Generation{Mark: Mark{Number: 7}}, 4)
	var short []string
	for i := range s.History {
		short = append(short, ShortName(s.EntryNames(), i))
	}
	if got := fmt.Sprint(short); got != "[6.1 5.2 6.2 7]" {
		t.Errorf("the entries are %s", got)
	}
}
