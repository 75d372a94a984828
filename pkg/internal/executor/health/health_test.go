package health

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/executor/executortest"
	"github.com/mcagent/mcagent/pkg/internal/host/system"
	"github.com/mcagent/mcagent/pkg/policy"
)

var (
	up     = system.UnitStatus{Load: "loaded", Active: "active", Run: 1, Enabled: true}
	failed = system.UnitStatus{Load: "loaded", Active: "failed", Run: 1, Enabled: true}
)

func systemWith(units map[string]system.UnitStatus) *executortest.System {
	system := executortest.New()
	for name, status := range units {
		system.SetUnit(name, status)
	}
	return system
}

func TestHowAUnitIsJudgedOverTime(t *testing.T) {
	startsAfter := func(d, timeout time.Duration) func(time.Duration) system.UnitStatus {
		return func(now time.Duration) system.UnitStatus {
			if now < d {
				return system.UnitStatus{Load: "loaded", Active: "activating", Run: 1, StartTimeout: timeout}
			}
			return up
		}
	}
	retries := func(now time.Duration) system.UnitStatus {
		return system.UnitStatus{Load: "loaded", Active: "active", Run: 1 + uint64(min(now/time.Second, 5))}
	}
	fails := func(time.Duration) system.UnitStatus { return failed }
	for name, c := range map[string]struct {
		at               func(time.Duration) system.UnitStatus
		optional, atBoot bool
		err, warning     string
	}{
		"it starts within its own timeout": {at: startsAfter(8*time.Minute, 10*time.Minute)},
		"it has no timeout, and hangs":     {at: startsAfter(24*time.Hour, -1), err: "still activating"},
		"it starts over":                   {at: retries, err: "in a loop"},
		"it starts over during a boot":     {at: retries, atBoot: true},
		"it fails":                         {at: fails, err: "has failed"},
		"it fails during a boot":           {at: fails, atBoot: true, err: "has failed"},
		"it fails, and is optional":        {at: fails, optional: true, warning: "has failed"},
	} {
		system, elapsed, warning := systemWith(map[string]system.UnitStatus{"a.service": c.at(0)}), time.Duration(0), ""
		checker := Checker{
			System: system, Warn: func(_ policy.Check, err error) { warning += err.Error() },
			Now: func() time.Time { return time.Unix(1, 0).Add(elapsed) },
			Sleep: func(_ context.Context, d time.Duration) error {
				elapsed += d
				system.SetUnit("a.service", c.at(elapsed))
				return nil
			},
		}
		checks, atBoot := []policy.Check{{Unit: "a.service", Settle: 2 * time.Second, Optional: c.optional}}, []policy.Check(nil)
		if c.atBoot {
			checks, atBoot = atBoot, checks
		}
		_, err := checker.Run(t.Context(), checks, atBoot)
		if (err == nil) != (c.err == "") || err != nil && !strings.Contains(err.Error(), c.err) || (warning == "") != (c.warning == "") {
			t.Errorf("%s: got the error %v and the warning %q, want %q and %q", name, err, warning, c.err, c.warning)
		}
	}
}

func TestTheBaselineHasOnlyWhatWorks(t *testing.T) {
	system := systemWith(map[string]system.UnitStatus{
		"up.service": up, "up.socket": up, "up.mount": up, "failed.service": failed,
		"looping.service":  {Load: "loaded", Active: "active", Looping: true},
		"starting.service": {Load: "loaded", Active: "activating"},
		"done.service":     {Load: "loaded", Active: "inactive", Oneshot: true, Run: 1, Result: "success"},
		"stopped.service":  {Load: "loaded", Active: "inactive", Run: 1, Result: "success"},
	})
	b, err := Record(t.Context(), system, []string{"up.service", "looping.service", "starting.service", "failed.service"}, true)
	if err != nil || !slices.Equal(b.Running, []string{"starting.service", "up.service"}) || !slices.Equal(b.Services, []string{"done.service", "up.service", "up.socket"}) {
		t.Errorf("got %+v, %v", b, err)
	}
	if names, err := Failed(t.Context(), system); err != nil || !slices.Equal(names, []string{"failed.service", "looping.service"}) {
		t.Errorf("the failed units are %q, %v", names, err)
	}
}

func TestABootAnswersOnlyForEnabledUnits(t *testing.T) {
	system := systemWith(map[string]system.UnitStatus{
		"up.service": up, "failed.service": failed,
		"manual.service":    {Load: "loaded", Active: "inactive"},
		"gone.service":      {Load: "not-found", Active: "inactive", Enabled: true},
		"displaced.service": {Load: "loaded", Active: "inactive", Enabled: true, Conflicts: []string{"up.service"}},
	})
	got, err := Enabled(t.Context(), system, []string{"displaced.service", "failed.service", "gone.service", "manual.service", "up.service"})
	if err != nil || !slices.Equal(got, []string{"failed.service", "up.service"}) {
		t.Errorf("got %q, %v", got, err)
	}
}
