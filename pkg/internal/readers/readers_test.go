package readers

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
)

const (
	conf = "/etc/app/conf"
	day  = 24 * time.Hour
)

var (
	started = time.Date(2026, 3, 1, 8, 0, 0, 0, time.UTC)
	app     = Run{Unit: "app.service", Started: started}
)

// openAfter gives an open that comes some time after the start of a run.
func openAfter(run Run, after time.Duration, file string) Open {
	return Open{Run: run, Path: file, Version: 1, At: run.Started.Add(after)}
}

func wantReaders(t *testing.T, r *Recorder, file string, want ...plan.Reader) {
	t.Helper()
	if got := r.Take().Of(file); !slices.Equal(got, want) {
		t.Errorf("the readers of %s are %+v, want %+v", file, got, want)
	}
}

func TestHowAUnitReadsAFile(t *testing.T) {
	for name, c := range map[string]struct {
		first, gap          time.Duration
		count               int
		edited              bool
		atStart, repeatedly bool
	}{
		"once at its start":           {first: time.Second, count: 1, atStart: true},
		"once, later":                 {first: time.Hour, count: 1},
		"for each request":            {first: time.Hour, gap: 3 * time.Second, count: 10, repeatedly: true},
		"at its start and ever after": {gap: 3 * time.Second, count: 20, atStart: true, repeatedly: true},
		"in each of many workers":     {first: time.Hour, gap: time.Millisecond, count: 100},
		"at a daily reload":           {first: time.Hour, gap: day, count: 100},
		"at a reload after each edit": {first: time.Hour, gap: 3 * time.Second, count: 100, edited: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := NewRecorder(Record{})
			for i := range c.count {
				o := openAfter(app, c.first+time.Duration(i)*c.gap, conf)
				if c.edited {
					o.Version = int64(i)
				}
				r.Opened(o)
			}
			wantReaders(t, r, conf, plan.Reader{Unit: app.Unit, AtStart: c.atStart, Repeatedly: c.repeatedly})
		})
	}
}

func TestAnOpenAtALaterStartEndsRepeatedly(t *testing.T) {
	r := NewRecorder(Record{})
	for i := range minRepeats {
		r.Opened(openAfter(app, time.Hour+time.Duration(i)*repeatGap, conf))
	}
	r.Opened(openAfter(Run{app.Unit, started.Add(2 * time.Hour)}, 0, conf))
	wantReaders(t, r, conf, plan.Reader{Unit: app.Unit, AtStart: true})
}

func TestAScannerIsNoReader(t *testing.T) {
	backup := Run{Unit: "backup.service", Started: started}
	for name, c := range map[string]struct {
		limit int
		open  func(r *Recorder, name string)
	}{
		"of managed files":       {scannerPlaces - 1, func(r *Recorder, name string) { r.Opened(openAfter(backup, 0, "/opt/"+name+"/conf")) }},
		"of files in /etc":       {scannerEtcFiles, func(r *Recorder, name string) { r.OpenedEtcFile(backup, name, started) }},
		"of directories in /etc": {scannerEtcDirs, func(r *Recorder, name string) { r.OpenedEtcDir(backup, name, started) }},
	} {
		t.Run(name, func(t *testing.T) {
			r := NewRecorder(Record{})
			r.Opened(openAfter(backup, 0, conf))
			r.Opened(openAfter(app, 0, conf))
			for i := range 3 * (c.limit - 1) {
				c.open(r, fmt.Sprint(i/3))
			}
			reader := plan.Reader{Unit: app.Unit, AtStart: true}
			wantReaders(t, r, conf, reader, plan.Reader{Unit: backup.Unit, AtStart: true})
			c.open(r, "last")
			wantReaders(t, r, conf, reader)

			// Its next run, seen by another daemon, copies only what has changed.
			r = NewRecorder(r.Take())
			r.Opened(openAfter(Run{backup.Unit, started.Add(day)}, 0, conf))
			wantReaders(t, r, conf, reader)
		})
	}
}

func TestAServiceWithManyFilesOfItsOwnIsNoScanner(t *testing.T) {
	r := NewRecorder(Record{})
	for i := range 500 {
		r.Opened(openAfter(app, 0, fmt.Sprintf("/etc/app/sites/%d/conf", i)))
	}
	wantReaders(t, r, "/etc/app/sites/499/conf", plan.Reader{Unit: app.Unit, AtStart: true})
}

func TestToSeeTheSameAgainChangesTheRecordOnceADay(t *testing.T) {
	r, changes := NewRecorder(Record{}), 0
	for hour := range 48 {
		if r.Opened(openAfter(app, time.Duration(hour+1)*time.Hour, conf)); r.Changed() {
			changes++
			r.Take()
		}
	}
	if changes != 3 {
		t.Errorf("opens on three days made %d changes", changes)
	}
}

func TestOldReadersAreForgottenUnlessTheyStillHoldTheFile(t *testing.T) {
	r := NewRecorder(Record{})
	r.Opened(openAfter(app, 0, conf))
	r.Opened(openAfter(Run{"gone.service", started}, 0, conf))
	r.Opened(openAfter(Run{"monthly.service", started.Add(70 * day)}, 0, conf))
	r.addScanner("backup.service", started)
	r.Expire(started.Add(100*day), func(unit, _ string) bool { return unit == app.Unit })
	wantReaders(t, r, conf, plan.Reader{Unit: app.Unit, AtStart: true}, plan.Reader{Unit: "monthly.service", AtStart: true})
	if r.isScanner("backup.service") {
		t.Error("a scanner is never forgotten")
	}
}

func TestAFileWithTooManyReadersHasNone(t *testing.T) {
	r := NewRecorder(Record{})
	for i := range maxPerFile + 10 {
		r.Opened(openAfter(Run{fmt.Sprintf("app@%d.service", i), started}, 0, conf))
	}
	wantReaders(t, r, conf)
}

func TestTheRecordIsBounded(t *testing.T) {
	r := NewRecorder(Record{})
	for i := range 2 * maxEntries {
		r.Opened(openAfter(Run{fmt.Sprintf("app@%d.service", i/20), started}, time.Hour, fmt.Sprint("/etc/app/", i)))
	}
	for i := range 2 * maxScanners {
		r.record.Files = nil // Each new scanner would search them.
		r.addScanner(fmt.Sprintf("scan@%d.service", i), started)
	}
	got := [...]int{r.entries, len(r.repeats), len(r.runs), len(r.record.Scanners)}
	if want := [...]int{maxEntries, maxEntries, maxRuns, maxScanners}; got != want {
		t.Errorf("entries, counts, runs and scanners: got %v, want %v", got, want)
	}
}

func TestTheStoredRecord(t *testing.T) {
	s, r := store.New(t.TempDir()), NewRecorder(Record{})
	r.Opened(openAfter(app, 0, conf))
	if err := s.WriteNote(File, r.Take()); err != nil {
		t.Fatal(err)
	}
	want := plan.Reader{Unit: app.Unit, AtStart: true}
	if got := Lookup(s)(conf); !slices.Equal(got, []plan.Reader{want}) {
		t.Errorf("got %+v, want %+v", got, want)
	}

	const files = `"files": {"/etc/app/conf": [{"unit": "other.service"}]}`
	for _, damaged := range []string{"", "null", "\x00\x00", `{"format": 1, ` + files, `{"format": 2, ` + files + `}`, `{"format": 1, ` + files + `, "scanners": 7}`} {
		if err := os.WriteFile(s.Path(File), []byte(damaged), 0o600); err != nil {
			t.Fatal(err)
		}
		r := NewRecorder(Load(s))
		r.Opened(openAfter(app, 0, conf))
		wantReaders(t, r, conf, want)
	}
}
