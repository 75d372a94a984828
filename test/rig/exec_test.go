package rig

import (
	"os/exec"
	"testing"
)

func TestCaptureTellsAFailureFromAProgramThatDidNotStart(t *testing.T) {
	Equal(t, "a failure", Capture(exec.Command("sh", "-c", "echo out; echo err >&2; exit 3")), Result{"out\n", "err\n", 3})
	missing := Capture(exec.Command(t.TempDir() + "/missing"))
	Equal(t, "the status of a missing program", missing.Code, -1)
	Contains(t, missing.Stderr, "no such file")
}

func TestReachesWaitsThroughSilenceAndOpenUpdates(t *testing.T) {
	answers := []string{"", `{"state": "Done", "generation": 2, "update": {}}`, `{"state": "Done", "generation": 2, "held": true}`}
	a := Agent{T: t, Poll: func(...string) (r Result) {
		r.Stdout, answers = answers[0], answers[1:]
		return r
	}}
	Equal(t, "it gave the last status", a.Reaches("Done", 2).Held, true)
}
