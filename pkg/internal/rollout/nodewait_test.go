package rollout

import (
	"testing"
	"time"

	"github.com/mcagent/mcagent/test/rig"
)

func TestEachNodeThatWaitsSaysForWhatAndSinceWhen(t *testing.T) {
	in := Input{Pool: poolWith(t, "maxUnavailable: 2"), Target: "B", Stable: "A", BehindSince: epoch, Now: epoch.Add(time.Hour)}
	for _, text := range []string{"blocked A>B working", "done B", "down A down", "paused A paused", "queued A", "skipped A skipped"} {
		in.Nodes = append(in.Nodes, node(text))
	}
	in.Nodes[0].Feedback.WaitingSince = epoch.Add(time.Minute)
	in.Nodes[2].DownSince = epoch.Add(2 * time.Minute)
	waits := Next(in).NodeWaits
	for name, want := range map[string]string{
		"blocked": "waits since 2026-01-01 00:01:00 UTC: its message",
		"done":    "its message",
		"down":    "waits since 2026-01-01 00:02:00 UTC to be ready; its message",
		"paused":  "waits since 2026-01-01 00:00:00 UTC to be unpaused; its message",
		"queued":  "waits since 2026-01-01 00:00:00 UTC: node blocked is updating; its message",
		"skipped": "its message",
	} {
		rig.Equal(t, "the text of "+name, waits[name].describe("its message"), want)
	}
}
