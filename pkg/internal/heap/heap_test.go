package heap

import (
	"fmt"
	"os"
	"runtime"
	"runtime/metrics"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

func TestOnlyTheFirstCollectionIsPutOff(t *testing.T) {
	if os.Getenv("GOGC") != "" {
		t.Skip("GOGC is set, and is left alone")
	}
	percent := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	rig.Equal(t, "GOGC at the start", percent(), firstPercent)
	runtime.GC()
	rig.Eventually(t, "the usual pace", func() error {
		if got := percent(); got != 100 {
			return fmt.Errorf("GOGC is %d", got)
		}
		return nil
	})
}
