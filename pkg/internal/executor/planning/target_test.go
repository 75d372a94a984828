package planning

import (
	"errors"
	"testing"

	"github.com/mcagent/mcagent/pkg/internal/store"
)

func TestGenerationsOnlyGoForward(t *testing.T) {
	five := store.Mark{Number: 5, Digest: "five"}
	s := &store.State{History: []store.Generation{{Mark: five, Source: "pool"}}, Sources: map[string]store.Mark{"pool": five}}
	for name, c := range map[string]struct {
		source, digest string
		asked, want    uint64
	}{
		"the same again":           {"pool", "five", 0, 5},
		"the next":                 {"pool", "six", 0, 6},
		"a local one":              {SourceLocal, "five", 0, 6},
		"a higher one":             {"pool", "nine", 9, 9},
		"a lower one":              {"pool", "four", 4, 0},
		"the same with other text": {"pool", "other", 5, 0},
	} {
		if got, err := number(s, c.source, c.asked, c.digest); got != c.want || errors.Is(err, ErrGeneration) != (c.want == 0) {
			t.Errorf("%s: got %d, %v; want %d", name, got, err, c.want)
		}
	}
}
