package host

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
)

func TestAFileIsHashedWholeWhateverSizeItWasSeenWith(t *testing.T) {
	const buffer = 64 << 10
	sizes := []int{0, 1, buffer - 1, buffer, buffer + 1, 2 * buffer}
	for _, size := range sizes {
		name, data := filepath.Join(t.TempDir(), "file"), bytes.Repeat([]byte{'x'}, size)
		if err := os.WriteFile(name, data, 0o600); err != nil {
			t.Fatal(err)
		}
		for _, seen := range sizes {
			f, err := os.Open(name)
			if err != nil {
				t.Fatal(err)
			}
			if got, err := rawFile(f.Fd()).content(int64(seen)); err != nil || got != config.ContentOf(data) {
				t.Errorf("%d bytes, seen as %d: got %v, %v", size, seen, got, err)
			}
			_ = f.Close()
		}
	}
}
