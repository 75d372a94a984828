package contact

import (
	"errors"
	"testing"
	"time"

	"github.com/mcagent/mcagent/test/rig"
)

func TestAnOutageKeepsItsStartUntilTheSourceIsBack(t *testing.T) {
	start, tracker := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC), New()
	tracker.Resume(Outage{start, "refused"})
	tracker.Record(errors.New("no route"))
	rig.Equal(t, "the outage", tracker.Outage(), Outage{start, "no route"})
	tracker.Record(nil)
	rig.Equal(t, "the outage", tracker.Outage(), Outage{})
	tracker.Record(errors.New("refused"))
	rig.Equal(t, "a new one has a new start", tracker.Outage().Since.After(start), true)
}
