package config

import (
	"encoding/base64"
	"strings"
	"testing"
	"testing/iotest"
)

func TestASmallURLIsReadWholeIntoBuffersOfAnySize(t *testing.T) {
	for _, text := range []string{"", "a", "ab", "abc", "abcd", strings.Repeat("xyz", 1000)} {
		for _, url := range []string{"data:;base64," + base64.StdEncoding.EncodeToString([]byte(text)), "data:," + text} {
			if err := iotest.TestReader(&smallURL{text: url}, []byte(text)); err != nil {
				t.Errorf("%.20s: %v", url, err)
			}
		}
	}
}
