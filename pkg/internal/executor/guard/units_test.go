package guard

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/mcagent/mcagent/pkg/internal/executor/executortest"
	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/internal/host/system"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/test/rig"
)

// fakeSystem notes the jobs of the guard's service, which runs only after enough reloads.
type fakeSystem struct {
	*executortest.System
	jobs          []system.Job
	reloadsNeeded int
}

func (s *fakeSystem) QueueJob(ctx context.Context, job system.Job, unit string) error {
	if unit == Service {
		s.jobs = append(s.jobs, job)
	}
	return s.System.QueueJob(ctx, job, unit)
}

func (s *fakeSystem) DaemonReload(context.Context) error { s.reloadsNeeded--; return nil }

func (s *fakeSystem) Unit(ctx context.Context, name string) (system.UnitStatus, error) {
	if s.reloadsNeeded > 0 {
		return system.UnitStatus{Active: "failed"}, nil
	}
	return s.System.Unit(ctx, name)
}

func newUnits(t *testing.T) (Units, *fakeSystem) {
	t.Helper()
	root, sys := t.TempDir(), &fakeSystem{System: executortest.New()}
	h, err := host.Open(root)
	rig.Must(t, err)
	t.Cleanup(func() { _ = h.Close() })
	g := Units{Host: h, Store: store.New(root + store.Dir), System: sys, Executable: filepath.Join(root, "mcagent")}
	rig.Must(t, os.WriteFile(g.Executable, []byte("a program"), 0o755))
	rig.Must(t, g.Install(t.Context()))
	sys.jobs = nil
	return g, sys
}

func TestACopyThatHasChangedIsMadeAgainAndRestarted(t *testing.T) {
	for name, c := range map[string]struct {
		change func(kept, program string) error
		want   system.Job
	}{
		"nothing":      {func(string, string) error { return nil }, system.Start},
		"its mode":     {func(kept, _ string) error { return os.Chmod(kept, 0o600) }, system.Restart},
		"its contents": {func(kept, _ string) error { return os.WriteFile(kept, []byte("damaged"), 0) }, system.Restart},
		"it is gone":   {func(kept, _ string) error { return os.Remove(kept) }, system.Restart},
		"an upgrade":   {func(_, program string) error { return os.WriteFile(program, []byte("a newer program"), 0) }, system.Restart},
	} {
		t.Run(name, func(t *testing.T) {
			g, sys := newUnits(t)
			kept := g.Store.Path("guard")
			rig.Must(t, c.change(kept, g.Executable))
			rig.Must(t, g.Install(t.Context()))
			want, _ := os.ReadFile(g.Executable)
			have, _ := os.ReadFile(kept)
			if info, err := os.Stat(kept); err != nil || info.Mode() != 0o700 || !slices.Equal(have, want) || !slices.Equal(sys.jobs, []system.Job{c.want}) {
				t.Errorf("the copy is %v with %q, after the jobs %q", info, have, sys.jobs)
			}
		})
	}
}

func TestAGuardThatDoesNotRunIsInstalledAfreshOnce(t *testing.T) {
	for reloads, runs := range []bool{true, true, false} {
		g, sys := newUnits(t)
		sys.reloadsNeeded = reloads
		if err := g.Await(t.Context()); runs != (err == nil) || len(sys.jobs) != min(reloads, 1) {
			t.Errorf("needing %d reloads gives %v, after the jobs %q", reloads, err, sys.jobs)
		}
	}
}
