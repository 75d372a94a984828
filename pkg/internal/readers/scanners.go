package readers

import (
	"maps"
	"path"
	"slices"
	"strings"
	"time"
)

// A service is taken for a scanner once one run of it has reached any of these
// numbers. An ordinary one opens a dozen files directly in /etc, through its
// libraries, and lists a few directories there.
const (
	scannerPlaces   = 6
	scannerEtcFiles = 48
	scannerEtcDirs  = 16
	// maxScanners bounds the stored list, which instances of a template could fill.
	maxScanners = 256
)

// bulkPrograms copy, compare or check files whatever they hold, so that even a
// single open by one says nothing of who uses the file. The names are as the kernel
// has them, cut to 15 bytes.
var bulkPrograms = strings.Fields(`
	tar cpio zip rsync rclone restic borg kopia duplicity bacula-fd bareos-fd git etckeeper
	md5sum sha1sum sha256sum sha512sum b2sum cksum debsums dpkg rpm
	aide tripwire samhain clamscan clamd rkhunter lynis oscap
	monit zabbix_agentd zabbix_agent2 osqueryd auditbeat ossec-syscheckd wazuh-syscheckd
	puppet chef-client salt-minion cf-agent`)

// IsBulkProgram reports whether a process's name is that of a well-known archiver,
// checker or agent, whose opens are left out.
func IsBulkProgram(name string) bool { return slices.Contains(bulkPrograms, name) }

// runState is how widely one run of a service has opened files.
type runState struct {
	started, lastOpen         time.Time
	places, etcFiles, etcDirs boundedSet
}

// boundedSet counts distinct names up to a limit.
type boundedSet []string

// add reports whether the set has reached the limit.
func (s *boundedSet) add(name string, limit int) bool {
	if len(*s) < limit && !slices.Contains(*s, name) {
		*s = append(*s, name)
	}
	return len(*s) >= limit
}

// OpenedEtcFile notes that a service opened a file directly in /etc, managed or not.
func (r *Recorder) OpenedEtcFile(run Run, name string, at time.Time) {
	if r.stateOf(run, at).etcFiles.add(name, scannerEtcFiles) {
		r.addScanner(run.Unit, at)
	}
}

// OpenedEtcDir notes that a service opened a directory in /etc. id tells it from the others.
func (r *Recorder) OpenedEtcDir(run Run, id string, at time.Time) {
	if r.stateOf(run, at).etcDirs.add(id, scannerEtcDirs) {
		r.addScanner(run.Unit, at)
	}
}

func (r *Recorder) openedPlace(o Open) {
	if r.stateOf(o.Run, o.At).places.add(placeOf(o.Path), scannerPlaces) {
		r.addScanner(o.Unit, o.At)
	}
}

// placeOf gives the top two levels of a file's directory, such as /etc/nginx, which
// roughly tell one program's files from another's.
func placeOf(file string) string {
	elements := strings.SplitN(path.Dir(file), "/", 4)
	return strings.Join(elements[:min(len(elements), 3)], "/")
}

func (r *Recorder) stateOf(run Run, at time.Time) *runState {
	s := r.runs[run.Unit]
	if s == nil && len(r.runs) >= maxRuns {
		delete(r.runs, oldest(r.runs, func(s *runState) time.Time { return s.lastOpen }))
	}
	if s == nil || !s.started.Equal(run.Started) {
		s = &runState{started: run.Started}
		r.runs[run.Unit] = s
	}
	s.lastOpen = at
	return s
}

func (r *Recorder) isScanner(unit string) bool {
	_, is := r.record.Scanners[unit]
	return is
}

// addScanner also forgets what the unit had opened before it gave itself away. It
// stays a scanner in later runs, in which a backup may open only what has changed.
func (r *Recorder) addScanner(unit string, at time.Time) {
	if !r.isScanner(unit) {
		for file := range r.record.Files {
			r.forgetIn(file, func(e entry) bool { return e.Unit == unit })
		}
		if len(r.record.Scanners) >= maxScanners {
			delete(r.record.Scanners, oldest(r.record.Scanners, func(seen time.Time) time.Time { return seen }))
		}
	}
	r.stamp(r.record.Scanners, unit, at)
}

// oldest gives the key whose value has the earliest time. The map must not be empty.
func oldest[V any](m map[string]V, timeOf func(V) time.Time) string {
	return slices.MinFunc(slices.Collect(maps.Keys(m)), func(a, b string) int { return timeOf(m[a]).Compare(timeOf(m[b])) })
}
