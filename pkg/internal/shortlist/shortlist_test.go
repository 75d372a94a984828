package shortlist

import (
	"strings"
	"testing"
)

func TestJoin(t *testing.T) {
	for items, want := range map[string]string{"": "", "a": "a", "a b": "a, b", "a b c d": "a, b, and 2 more"} {
		if got := Join(strings.Fields(items), 2, ", "); got != want {
			t.Errorf("with %q: got %q, want %q", items, got, want)
		}
	}
}
