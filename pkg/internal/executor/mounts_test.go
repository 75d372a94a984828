package executor

import (
	"fmt"
	"os"
	"testing"

	"github.com/mcagent/mcagent/pkg/internal/executor/planning"
	"github.com/mcagent/mcagent/pkg/internal/host/system"
	"github.com/mcagent/mcagent/pkg/policy"
	"github.com/mcagent/mcagent/test/rig"
)

const (
	dataMount = "srv-data.mount"
	dataConf  = "/srv/data/app.conf"
	dataLink  = "/etc/systemd/system/local-fs.target.wants/" + dataMount
)

// diskMachine has a disk with a file of its own. To mount it, directories change places.
type diskMachine struct {
	*machine
	mounted bool
}

func newDiskMachine(t *testing.T) *diskMachine {
	t.Helper()
	m := &diskMachine{machine: newMachine(t)}
	m.write("/disk/app.conf", "the disk's own")
	m.write("/srv/keep", "")
	services := m.sys.Hook
	m.sys.Hook = func(request string) error {
		err := services(request)
		if request == "start "+dataMount || request == "stop "+dataMount {
			m.setMounted(request == "start "+dataMount)
		}
		return err
	}
	return m
}

func (m *diskMachine) setMounted(mounted bool) {
	if m.mounted == mounted {
		return
	}
	goes, comes, state := "/under", "/disk", "active"
	if m.mounted = mounted; !mounted {
		goes, comes, state = comes, goes, "inactive"
	}
	rig.Must(m.t, os.MkdirAll(m.root+"/srv/data", 0o755))
	rig.Must(m.t, os.Rename(m.root+"/srv/data", m.root+goes))
	rig.Must(m.t, os.Rename(m.root+comes, m.root+"/srv/data"))
	m.sys.SetUnit(dataMount, system.UnitStatus{Load: "loaded", Active: state, Run: 1})
}

func (m *diskMachine) reboot() {
	m.setMounted(m.exists(dataLink))
	m.machine.reboot()
}

func (m *diskMachine) exists(path string) bool {
	_, err := os.Stat(m.root + path)
	return err == nil
}

// state gives the file that is on the disk, and the one in the directory beneath.
func (m *diskMachine) state() string {
	disk, under := "/disk/app.conf", dataConf
	if m.mounted {
		disk, under = dataConf, "/under/app.conf"
	}
	return fmt.Sprintf("mounted %t, on the disk %q, beneath %q", m.mounted, m.read(disk), m.read(under))
}

func diskTarget(mounted bool, conf, served string) planning.Target {
	declared := files{dataConf: conf, webConf: served}
	if mounted {
		declared["/etc/systemd/system/"+dataMount], declared[dataLink] = "[Mount]\nWhat=/dev/b\nWhere=/srv/data\n", "->../"+dataMount
	}
	t := target(declared)
	t.Policy.Rules = append([]policy.Rule{
		{Name: "units", Source: "test", Units: []string{dataMount}, Steps: []policy.Step{{Type: policy.Derive, Format: "unit"}}},
		{Name: "data", Source: "test", Paths: []string{"/srv"}, Steps: []policy.Step{{Type: policy.None}}},
	}, t.Policy.Rules...)
	return t
}

func diskState(mounted bool, conf string) string {
	if mounted {
		return fmt.Sprintf(`mounted true, on the disk %q, beneath ""`, conf)
	}
	return fmt.Sprintf(`mounted false, on the disk "the disk's own", beneath %q`, conf)
}

// Wherever an update that mounts or unmounts is cut off, the declared file ends up
// in sight with the contents of the config that won, and the disk's own is not lost.
func TestAMountCanBeInterruptedAtEachStep(t *testing.T) {
	t.Parallel()
	for _, mounts := range []bool{true, false} {
		for _, served := range []string{"new", "broken"} {
			for _, powerCut := range []bool{false, true} {
				t.Run(fmt.Sprintf("mounts %t, service %s, power cut %t", mounts, served, powerCut), func(t *testing.T) {
					t.Parallel()
					for n, at := 0, "the first step"; at != ""; n++ {
						at = interruptMount(t, n, mounts, served, powerCut)
					}
				})
			}
		}
	}
}

func interruptMount(t *testing.T, n int, mounts bool, served string, powerCut bool) (at string) {
	t.Helper()
	m := newDiskMachine(t)
	m.apply(diskTarget(!mounts, "old", "old"))
	if at = m.interrupt(n, kill, func() { _, _ = m.run(diskTarget(mounts, "new", served), Options{}) }); powerCut {
		m.reboot()
	}
	m.leaveToGuard()
	want, status := diskState(!mounts, "old"), m.status()
	if status.Generation == 2 {
		want = diskState(mounts, "new")
	}
	if got := m.state(); got != want || status.Update != nil || at == "" && (status.Generation == 2) != (served == "new") {
		t.Fatalf("killed at %q: generation %d, update %+v: %s; want %s", at, status.Generation, status.Update, got, want)
	}
	m.apply(diskTarget(false, "last", "old"))
	rig.Equal(t, "after a kill at "+at, m.state(), diskState(false, "last"))
	return at
}

func TestFilesFollowAMountThatABootBrings(t *testing.T) {
	t.Parallel()
	m := newDiskMachine(t)
	m.apply(diskTarget(false, "old", "old"))
	m.write("/srv/data/theirs", "in use")
	_ = m.expect(Rebooting, diskTarget(true, "new", "old"), Options{Reboot: true})
	m.wantFile(dataConf, "old")
	m.reboot()
	m.wantFile(dataConf, "new")
	m.leaveToGuard()
	if status := m.status(); status.Generation != 2 || status.Update != nil {
		t.Fatalf("got %+v, want generation 2", status)
	}
}

func TestNoMountHidesAFileThatCameAfterThePlan(t *testing.T) {
	t.Parallel()
	m := newDiskMachine(t)
	m.apply(diskTarget(false, "old", "old"))
	m.step = func(what string) error {
		if what == "daemon-reload" {
			m.write("/srv/data/late", "data")
		}
		return nil
	}
	wantError(t, m.expect(RolledBack, diskTarget(true, "new", "old"), Options{}), "late", "would hide")
	rig.Equal(t, "the files", m.state(), diskState(false, "old"))
}
