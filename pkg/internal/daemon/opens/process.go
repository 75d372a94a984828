package opens

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcagent/mcagent/pkg/internal/readers"
)

const (
	// agentName is this program's, and begins the names of its units.
	agentName = "mcagent"
	// maxAncestors bounds the search for a program among a process's parents.
	maxAncestors = 8
	// A process is remembered for rememberFor, which is too short for its ID to be used again.
	rememberFor   = 2 * time.Second
	maxRemembered = 512
)

// processes tells which service a process belongs to.
//
// A program such as cat may be gone a fraction of a millisecond after its open. But
// it opened /etc/ld.so.cache some time before, so what was found then is remembered.
type processes struct {
	// proc is this process's /proc, whose IDs are those of the events, and root is the host's.
	proc, root string
	self       int
	ownUnit    string
	remembered map[int]process
	buffer     [4096]byte
}

// process is what was found out at one time.
type process struct {
	// run is zero for a process that is no service's, or whose opens are left out.
	run readers.Run
	// bulk is set if it opens files without using them, or its parents do.
	bulk    bool
	foundAt time.Time
}

func newProcesses(proc, root string, self int) *processes {
	p := &processes{proc: proc, root: root, self: self, remembered: map[int]process{}}
	p.ownUnit = serviceOf(p.read(self, "cgroup"))
	return p
}

// find looks at a process anew for each value of now, since it may have run another
// program or moved to another cgroup.
func (p *processes) find(pid int, now time.Time) process {
	last, known := p.remembered[pid]
	if pid == p.self || known && last.foundAt.Equal(now) {
		return last
	}
	cgroups := p.read(pid, "cgroup")
	if cgroups == "" {
		if now.Sub(last.foundAt) > rememberFor {
			return process{}
		}
		return last
	}
	found := process{foundAt: now}
	if unit := serviceOf(cgroups); unit != "" && unit != p.ownUnit && !isAgentUnit(unit) {
		agent, bulk := p.ancestry(pid)
		if started, running := StartOf(p.root, unit); running && !agent {
			found.run, found.bulk = readers.Run{Unit: unit, Started: started}, bulk || last.bulk && now.Sub(last.foundAt) <= rememberFor
		}
	}
	if !known && len(p.remembered) >= maxRemembered {
		clear(p.remembered)
	}
	p.remembered[pid] = found
	return found
}

// ancestry reports whether a process or one of its parents is mcagent, as when a cron
// job runs `mcagent verify`, or is a program that opens files in bulk.
func (p *processes) ancestry(pid int) (agent, bulk bool) {
	for i := 0; i < maxAncestors && pid > 1; i++ {
		var name string
		name, pid = parseStat(p.read(pid, "stat"))
		agent, bulk = agent || name == agentName, bulk || readers.IsBulkProgram(name)
	}
	return agent, bulk
}

// read gives a file of a process, or "" if that is gone. It takes half the system calls of os.ReadFile.
func (p *processes) read(pid int, name string) string {
	fd, err := unix.Open(p.proc+"/"+strconv.Itoa(pid)+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	n, _ := unix.Read(fd, p.buffer[:])
	return string(p.buffer[:max(n, 0)])
}

// parseStat takes the text of /proc/PID/stat. The name is in parentheses and may hold anything.
func parseStat(stat string) (name string, parent int) {
	start, end := strings.IndexByte(stat, '('), strings.LastIndexByte(stat, ')')
	if start < 0 || end < start {
		return "", 0
	}
	if fields := strings.SplitN(stat[end+1:], " ", 4); len(fields) == 4 {
		parent, _ = strconv.Atoi(fields[2])
	}
	return stat[start+1 : end], parent
}

// serviceOf takes the text of /proc/PID/cgroup, and gives the system service that it
// names. Logins, users' services, scopes and pods have none.
func serviceOf(cgroups string) string {
	for line := range strings.Lines(cgroups) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, cgroup, _ := strings.Cut(rest, ":")
		if controllers != "" && controllers != "name=systemd" {
			continue
		}
		// The unit is the first element that is no slice. From a pod with its own cgroup
		// namespace, the path first leads up and out of that.
		for element := range strings.SplitSeq(cgroup, "/") {
			if element == "" || element == ".." || strings.HasSuffix(element, ".slice") {
				continue
			}
			if strings.HasSuffix(element, ".service") && !strings.HasPrefix(element, "user@") {
				return strings.TrimPrefix(element, "_") // systemd escapes names that the kernel might use.
			}
			break
		}
	}
	return ""
}

func isAgentUnit(unit string) bool {
	return unit == agentName+".service" || strings.HasPrefix(unit, agentName+"-")
}

// StartOf tells when a unit was started, if it runs. systemd makes this link for the
// journal at each start. To ask over D-Bus would take a hundred times as long.
func StartOf(root, unit string) (started time.Time, running bool) {
	info, err := os.Lstat(filepath.Join(root, "run/systemd/units", "invocation:"+unit))
	if err != nil {
		return time.Time{}, false
	}
	return info.ModTime(), true
}
