package readers

import (
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// startWindow is how long after its start a unit counts as starting.
	startWindow = 15 * time.Second
	// A unit reads a file repeatedly if it opens the same version of it minRepeats
	// times within repeatWindow, each at least repeatGap after the last. Daily
	// reloads do not get there, and neither do reloads after each of many edits.
	minRepeats   = 10
	repeatGap    = time.Second
	repeatWindow = 10 * time.Minute
	// maxRuns bounds the units whose current run is followed.
	maxRuns = 256
)

// Run is one run of a service, from a start to the next stop.
type Run struct {
	Unit    string
	Started time.Time
}

// Open is one open of a managed file.
type Open struct {
	Run
	// Path is the real path, and Version differs after each change of the file.
	Path    string
	Version int64
	At      time.Time
}

// Recorder adds opens to a record. It does no I/O, and is not for use by two
// goroutines at once.
type Recorder struct {
	record  Record
	entries int
	changed bool
	runs    map[string]*runState
	repeats map[reading]repeatCount
}

// reading is a unit and a file that it has opened.
type reading struct{ unit, path string }

// repeatCount counts the separate opens of one version of a file.
type repeatCount struct {
	first, last time.Time
	version     int64
	count       int
}

// NewRecorder goes on from a stored record.
func NewRecorder(from Record) *Recorder {
	r := &Recorder{record: from.clone(), runs: map[string]*runState{}, repeats: map[reading]repeatCount{}}
	for _, entries := range r.record.Files {
		r.entries += len(entries)
	}
	return r
}

// Changed reports whether the record differs from the last that Take gave.
func (r *Recorder) Changed() bool { return r.changed }

// Take gives a copy of the record, to be stored.
func (r *Recorder) Take() Record {
	r.changed = false
	return r.record.clone()
}

// Opened notes that a service opened a managed file.
func (r *Recorder) Opened(o Open) {
	if r.openedPlace(o); r.isScanner(o.Unit) {
		return
	}
	e := r.entryFor(o)
	if e == nil {
		return
	}
	before := *e
	e.Seen = dayOf(o.At)
	if o.At.Sub(o.Started) < startWindow {
		// This run may be of another version of the program, which keeps what it read.
		e.AtStart, e.Repeatedly = true, false
		delete(r.repeats, reading{o.Unit, o.Path})
	} else if r.countRepeat(o) >= minRepeats {
		e.Repeatedly = true
	}
	r.changed = r.changed || *e != before
}

// entryFor finds or adds the entry of an open. It gives nil if there is no room.
func (r *Recorder) entryFor(o Open) *entry {
	if _, crowded := r.record.Crowded[o.Path]; crowded {
		r.stamp(r.record.Crowded, o.Path, o.At)
		return nil
	}
	entries := r.record.Files[o.Path]
	i, found := slices.BinarySearchFunc(entries, o.Unit, func(e entry, unit string) int { return strings.Compare(e.Unit, unit) })
	switch {
	case found:
	case len(entries) < maxPerFile && r.entries+len(r.record.Crowded) < maxEntries:
		entries = slices.Insert(entries, i, entry{Unit: o.Unit})
		r.record.Files[o.Path] = entries
		r.entries++
	case len(entries) == 0:
		return nil
	default:
		r.forgetIn(o.Path, func(entry) bool { return true })
		r.stamp(r.record.Crowded, o.Path, o.At)
		return nil
	}
	return &entries[i]
}

func (r *Recorder) countRepeat(o Open) int {
	key := reading{o.Unit, o.Path}
	c := r.repeats[key]
	if c.version != o.Version || c.first.Before(o.Started) || o.At.Sub(c.first) > repeatWindow {
		c = repeatCount{first: o.At, version: o.Version}
	}
	if o.At.Sub(c.last) >= repeatGap {
		c.last, c.count = o.At, c.count+1
	}
	r.repeats[key] = c
	return c.count
}

// Expire forgets what was last seen more than maxAge ago. A reader stays while
// stillHolds says so, since a service may run for years on what it read at its start.
func (r *Recorder) Expire(now time.Time, stillHolds func(unit, path string) bool) {
	old := func(seen time.Time) bool { return now.Sub(seen) > maxAge }
	for path := range r.record.Files {
		r.forgetIn(path, func(e entry) bool { return old(e.Seen) && !stillHolds(e.Unit, path) })
	}
	for _, stamps := range [...]map[string]time.Time{r.record.Crowded, r.record.Scanners} {
		before := len(stamps)
		maps.DeleteFunc(stamps, func(_ string, seen time.Time) bool { return old(seen) })
		r.changed = r.changed || len(stamps) != before
	}
}

// forgetIn removes some of the readers of a file.
func (r *Recorder) forgetIn(path string, remove func(entry) bool) {
	kept := slices.DeleteFunc(r.record.Files[path], func(e entry) bool {
		if !remove(e) {
			return false
		}
		delete(r.repeats, reading{e.Unit, path})
		r.entries, r.changed = r.entries-1, true
		return true
	})
	if r.record.Files[path] = kept; len(kept) == 0 {
		delete(r.record.Files, path)
	}
}

// stamp notes that something was seen on the day of at.
func (r *Recorder) stamp(stamps map[string]time.Time, key string, at time.Time) {
	if day := dayOf(at); !stamps[key].Equal(day) {
		stamps[key], r.changed = day, true
	}
}
