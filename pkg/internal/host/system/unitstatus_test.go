package system

import (
	"math"
	"testing"
	"time"
)

func TestAUnitsOwnTimeoutsAreRead(t *testing.T) {
	s := statusOf(map[string]any{"TimeoutStartUSec": uint64(20 * time.Minute / time.Microsecond), "TimeoutStopUSec": uint64(math.MaxUint64)}, time.Now())
	if s.StartLimit() != 20*time.Minute || s.StopLimit() != unlimitedWait {
		t.Errorf("the limits are %s to start and %s to stop", s.StartLimit(), s.StopLimit())
	}
}

func TestOnlyRecentRestartsAreACrashLoop(t *testing.T) {
	started := time.Unix(1000, 0)
	props := map[string]any{"ActiveState": "active", "NRestarts": uint32(3), "ExecMainStartTimestamp": uint64(started.UnixMicro())}
	if soon, later := statusOf(props, started.Add(time.Second)), statusOf(props, started.Add(time.Hour)); !soon.Looping || later.Looping {
		t.Errorf("it loops after a second: %t, and after an hour: %t", soon.Looping, later.Looping)
	}
}
