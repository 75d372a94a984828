package policy

import (
	"fmt"
	"testing"
)

// BenchmarkDefault has what the default policy adds to a plan: to read it once, and to match 1,000 files in 100 directories.
func BenchmarkDefault(b *testing.B) {
	b.Run("read", func(b *testing.B) {
		for b.Loop() {
			parseBuiltin(defaultName).more()
		}
	})
	b.Run("match", func(b *testing.B) {
		var changes []Change
		for i := range 1000 {
			changes = append(changes, Change{Kind: KindFile, Name: fmt.Sprintf("/etc/app/%d/%d.conf", i/10, i)})
		}
		for b.Loop() {
			for _, c := range changes {
				(&Policy{}).Match(c)
			}
		}
	})
}
