package host

import (
	"math"
	"os"
	"testing"
	"time"

	"github.com/mcagent/mcagent/pkg/plan"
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

func TestAnOfflineTreeWithSELinuxIsLabelledAtItsBoot(t *testing.T) {
	for mode, want := range map[string]bool{"enforcing": true, "permissive": true, "disabled": false} {
		dir := t.TempDir()
		if err := os.MkdirAll(dir+"/etc/selinux", 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(dir+"/etc/selinux/config", []byte("# SELINUX=enforcing\nSELINUX="+mode+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		h, err := Open(dir)
		if err != nil {
			t.Fatal(err)
		}
		made := plan.Node{Type: plan.Directory, Mode: 0o755, UID: os.Getuid(), GID: os.Getgid()}
		if err := h.Write(plan.Work{Paths: []plan.PathOp{{Path: "/srv", After: made}}}, nil); err != nil || h.Exists("/.autorelabel") != want {
			t.Errorf("%s: got %v, and the marker is there: %t", mode, err, !want)
		}
		_ = h.Close()
	}
}
