package health

import (
	"context"
	"maps"
	"slices"

	"github.com/mcagent/mcagent/pkg/internal/host/system"
	"github.com/mcagent/mcagent/pkg/internal/unit"
)

// Baseline is what works on a host before an update. Both lists are sorted.
type Baseline struct {
	// Running has those of the update's own units that run, and not in a crash loop.
	Running []string
	// Services has each service and socket of the host that works.
	Services []string
}

// Record takes the baseline for an update that acts on or checks some units.
// Only for an update that reboots does it ask about each service, which also
// finds the oneshots that have done their work and exited.
func Record(ctx context.Context, system System, units []string, reboots bool) (Baseline, error) {
	var b Baseline
	listed, err := system.ListUnits(ctx)
	if err != nil {
		return b, err
	}
	// The system's manager does not list the units of users.
	ofUsers := slices.DeleteFunc(slices.Clone(units), func(name string) bool { return !unit.IsForUser(name) })
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(ofUsers, maps.Keys(listed))))) {
		status, touched, kind := listed[name], slices.Contains(units, name), unit.Type(name)
		if touched || reboots && kind == "service" && status.Load == "loaded" {
			if status, err = system.Unit(ctx, name); err != nil {
				return b, err
			}
		}
		if touched && status.Running() && !status.Looping {
			b.Running = append(b.Running, name)
		}
		if !unit.IsForUser(name) && (kind == "service" || kind == "socket") && works(status) {
			b.Services = append(b.Services, name)
		}
	}
	return b, nil
}

func works(s system.UnitStatus) bool {
	if s.Active == "inactive" {
		return s.Oneshot && s.Run != 0 && s.Result == "success"
	}
	return s.Running() && s.Active != "activating" && !s.Looping
}

// Enabled picks the units that this boot was to start. It leaves out one that
// is no longer installed, and one that gave way to a unit that it conflicts with.
func Enabled(ctx context.Context, system System, units []string) ([]string, error) {
	active, err := system.ActiveUnits(ctx)
	if err != nil {
		return nil, err
	}
	var enabled []string
	for _, name := range units {
		s, err := system.Unit(ctx, name)
		if err != nil {
			return nil, err
		}
		displaced := s.Active == "inactive" && slices.ContainsFunc(s.Conflicts, func(other string) bool { return slices.Contains(active, other) })
		if s.Enabled && s.Load != "not-found" && s.Load != "masked" && !displaced {
			enabled = append(enabled, name)
		}
	}
	return enabled, nil
}

// Failed lists the units that have failed or are in a crash loop.
func Failed(ctx context.Context, system System) ([]string, error) {
	listed, err := system.ListUnits(ctx)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(listed)), func(name string) bool {
		return listed[name].Active != "failed" && !listed[name].Looping
	}), err
}
