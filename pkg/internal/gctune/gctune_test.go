package gctune

import (
	"fmt"
	"os"
	"runtime"
	"runtime/metrics"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

// atStart is read once, since a process has only one first collection.
var atStart uint64

func TestMain(m *testing.M) {
	atStart = percent()
	m.Run()
}

func percent() uint64 {
	sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func TestOnlyTheFirstCollectionIsPutOff(t *testing.T) {
	if os.Getenv("GOGC") != "" {
		t.Skip("GOGC is set, and is left alone")
	}
	rig.Equal(t, "GOGC at the start", atStart, firstPercent)
	runtime.GC()
	rig.Eventually(t, "the usual pace", func() error {
		if got := percent(); got != 100 {
			return fmt.Errorf("GOGC is %d", got)
		}
		return nil
	})
}
