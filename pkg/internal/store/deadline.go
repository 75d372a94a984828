package store

import "time"

// Moment is a time by two clocks: Wall may jump, and Uptime ends with the boot.
type Moment struct {
	BootID string        `json:"bootID"`
	Uptime time.Duration `json:"uptime"`
	Wall   time.Time     `json:"wall"`
}

// Deadline is a moment that survives both reboots and jumps of the clock.
// Within its boot Uptime counts. After another, Wall does, but Span at the most.
type Deadline struct {
	Moment
	Span time.Duration `json:"span"`
}

// After returns the deadline that is d from m.
func (m Moment) After(d time.Duration) *Deadline {
	return &Deadline{Moment{m.BootID, m.Uptime + d, m.Wall.Add(d)}, d}
}

// Until returns the time that is left at m.
func (m Moment) Until(d *Deadline) time.Duration {
	if d.BootID != "" && d.BootID == m.BootID {
		return d.Uptime - m.Uptime
	}
	return min(d.Wall.Sub(m.Wall), d.Span)
}
