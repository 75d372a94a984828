// Package window says when a host may be disrupted.
//
// A window follows the wall clock of its zone. So on the night that daylight
// saving begins it loses the skipped hour, and when it ends it has the repeated one.
package window

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // Minimal hosts and images have no zone files.
)

const minutesPerDay = 24 * 60

// Spec is a window as people write it.
type Spec struct {
	// Days are the days on which the window opens, such as "Sat" or "Mon-Fri".
	// None means every day.
	Days []string `json:"days,omitempty"`
	// Start and End are HH:MM. An End before Start is on the next day.
	Start string `json:"start"`
	End   string `json:"end"`
	// Zone is an IANA name or "Local". Empty means UTC.
	Zone string `json:"zone,omitempty"`
}

// Window is a span of wall-clock time that recurs each week.
type Window struct {
	days       [7]bool
	start, end int // minutes after midnight
	zone       *time.Location
}

// Parse checks a Spec.
func Parse(s Spec) (w Window, err error) {
	if w.days, err = parseDays(s.Days); err != nil {
		return w, fmt.Errorf("days: %w", err)
	}
	if w.start, err = parseClock(s.Start); err != nil {
		return w, fmt.Errorf("start: %w", err)
	}
	if w.end = minutesPerDay; s.End != "24:00" {
		if w.end, err = parseClock(s.End); err != nil {
			return w, fmt.Errorf("end: %w", err)
		}
	}
	if w.start == w.end {
		return w, errors.New("start and end are the same: write 00:00 and 24:00 for a whole day")
	}
	if w.zone, err = time.LoadLocation(s.Zone); err != nil {
		return w, fmt.Errorf("zone: %q is not a time zone: use a name such as Europe/Berlin", s.Zone)
	}
	return w, nil
}

func parseClock(s string) (int, error) {
	t, err := time.Parse("15:04", s)
	if err != nil {
		return 0, fmt.Errorf("%q is not a time of day: write HH:MM", s)
	}
	return t.Hour()*60 + t.Minute(), nil
}

func parseDays(specs []string) (days [7]bool, err error) {
	if len(specs) == 0 {
		specs = []string{"Sun-Sat"}
	}
	for _, spec := range specs {
		from, to, isRange := strings.Cut(spec, "-")
		if !isRange {
			to = from
		}
		first, last := parseDay(from), parseDay(to)
		if first < 0 || last < 0 {
			return days, fmt.Errorf("%q is not a day or a range such as Mon-Fri", spec)
		}
		for i := range (last-first+7)%7 + 1 {
			days[(first+i)%7] = true
		}
	}
	return days, nil
}

func parseDay(s string) int {
	s = strings.TrimSpace(s)
	for d := range 7 {
		if name := time.Weekday(d).String(); strings.EqualFold(s, name) || strings.EqualFold(s, name[:3]) {
			return d
		}
	}
	return -1
}

func (w Window) open(t time.Time) bool {
	t = t.In(w.zone)
	day, minute := t.Weekday(), t.Hour()*60+t.Minute()
	if w.start < w.end {
		return w.days[day] && minute >= w.start && minute < w.end
	}
	return w.days[day] && minute >= w.start || w.days[(day+6)%7] && minute < w.end
}

// Set is several windows, any of which will do. An empty Set is always open.
type Set []Window

// Open reports whether t is inside a window.
func (s Set) Open(t time.Time) bool {
	return len(s) == 0 || slices.ContainsFunc(s, func(w Window) bool { return w.open(t) })
}

// Next returns the first moment, t or later, at which a window is open.
func (s Set) Next(t time.Time) time.Time {
	if s.Open(t) {
		return t
	}
	// Stepping through real minutes needs no special case for a change of offset.
	// It ends within two weeks, as such a change skips one opening at most.
	next := t.Truncate(time.Minute)
	for !s.Open(next) {
		next = next.Add(time.Minute)
	}
	return next
}

// ParseAll checks several Specs. Its error names the one that is wrong.
func ParseAll(specs []Spec) (s Set, err error) {
	for i, spec := range specs {
		w, err := Parse(spec)
		if err != nil {
			return nil, fmt.Errorf("windows[%d]: %w", i, err)
		}
		s = append(s, w)
	}
	return s, nil
}

// NextWith returns the first moment, t or later, at which both sets are open. It looks a
// year ahead, since windows in two zones may meet only in summer, and is false if there is none.
func (s Set) NextWith(other Set, t time.Time) (time.Time, bool) {
	for next, end := t, t.AddDate(1, 0, 0); next.Before(end); next = other.Next(next) {
		if next = s.Next(next); other.Open(next) {
			return next, true
		}
	}
	return time.Time{}, false
}
