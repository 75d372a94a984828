package config

import (
	"strings"
	"testing"
	"testing/iotest"

	"github.com/mcagent/mcagent/pkg/internal/dataurl"
)

func TestASmallURLIsReadWholeIntoBuffersOfAnySize(t *testing.T) {
	for _, text := range []string{"", "a", "ab", "abc", "abcd", strings.Repeat("xyz", 1000)} {
		for _, url := range []string{dataurl.Encode([]byte(text)), "data:," + text} {
			if err := iotest.TestReader(&smallURL{text: url}, []byte(text)); err != nil {
				t.Errorf("%.20s: %v", url, err)
			}
		}
	}
}
