package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/policy"
)

const (
	checkTimeout = time.Minute
	// maxRestarts is how often a unit may start over before that counts as a loop.
	maxRestarts = 2
)

// probe follows one check over time.
type probe struct {
	policy.Check
	// since is when it began to hold; zero while it does not.
	since time.Time
	// due is when to poll again.
	due time.Time
	// run is the unit's last run that was seen.
	run      uint64
	restarts int
}

// permanentError is a failure that waiting will not end.
type permanentError struct{ error }

// healthChecker runs the policy's health checks.
type healthChecker struct {
	system System
	now    func() time.Time
	sleep  func(context.Context, time.Duration) error
	// booted says that a boot, and no action, was to start the units.
	booted bool
}

// run waits until each check has held for its settle time, all side by side.
func (h healthChecker) run(ctx context.Context, checks []policy.Check) (failed policy.Check, err error) {
	probes := make([]*probe, len(checks))
	for i, c := range checks {
		probes[i] = &probe{Check: c}
	}
	for start := h.now(); ; {
		settled := true
		for _, p := range probes {
			if !h.now().Before(p.due) {
				if err := h.poll(ctx, p, start); err != nil {
					return p.Check, fmt.Errorf("the health check of %s failed: %w", subjectOf(p.Check), err)
				}
			}
			settled = settled && p.settled()
		}
		if settled {
			return failed, nil
		}
		if err := h.sleep(ctx, unitInterval); err != nil {
			return failed, err
		}
	}
}

const (
	unitInterval  = 100 * time.Millisecond
	otherInterval = 500 * time.Millisecond
)

// settled reports whether it still held at a poll that came after its settle time.
func (p *probe) settled() bool {
	return !p.since.IsZero() && p.due.Sub(p.since)-p.interval() >= p.Settle
}

func (p *probe) interval() time.Duration {
	if p.Unit != "" {
		return unitInterval
	}
	return otherInterval
}

// poll tries a check once. It fails only when there is no point in another try.
func (h healthChecker) poll(ctx context.Context, p *probe, start time.Time) error {
	limit := cmp.Or(p.Timeout, checkTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, timedOut(limit))
	defer cancel()
	var err error
	switch {
	case p.Unit != "":
		err = h.pollUnit(ctx, p)
	case p.HTTP != "":
		err = get(ctx, p.HTTP)
	case p.TCP != "":
		err = dial(ctx, p.TCP)
	default:
		err = h.system.Run(ctx, p.Command...)
	}
	now := h.now()
	p.due = now.Add(p.interval())
	if err == nil {
		p.since = cmp.Or(p.since, now)
		return nil
	}
	p.since = time.Time{}
	if errors.As(err, &permanentError{}) || now.Sub(start) >= limit {
		return err
	}
	return nil
}

func (h healthChecker) pollUnit(ctx context.Context, p *probe) error {
	status, err := h.system.Unit(ctx, p.Unit)
	if err != nil {
		return err
	}
	// A timer or a socket starts its service again and again, and that is no loop.
	if p.run != 0 && status.Run != p.run && (!status.MayExit || status.Result != "success") {
		p.since = time.Time{}
		p.restarts++
	}
	p.run = status.Run
	if p.restarts > maxRestarts {
		return permanentError{fmt.Errorf("it restarts in a loop; see journalctl -u %s", p.Unit)}
	}
	if h.booted && status.Active == "inactive" && status.Run == 0 && !status.Busy && !status.Skipped && status.Load == "loaded" {
		return h.neverStarted(ctx, status)
	}
	return judgeUnit(p.Unit, status)
}

// neverStarted judges a unit that this boot has not run: that is right unless something wanted it.
func (h healthChecker) neverStarted(ctx context.Context, status host.UnitStatus) error {
	active, err := h.system.ActiveUnits(ctx)
	for _, other := range status.WantedBy {
		if slices.Contains(active, other) {
			return fmt.Errorf("%s wants it, but it has not started", other)
		}
	}
	return err
}

func judgeUnit(name string, s host.UnitStatus) error {
	switch {
	case s.Active == "active" || s.Active == "reloading":
		return nil
	case s.Busy || s.Active != "inactive" && s.Active != "failed":
		return fmt.Errorf("it is still %s (%s); see journalctl -u %s", s.Active, s.Sub, name)
	case s.Active == "failed":
		return permanentError{fmt.Errorf("it has failed (%s); see journalctl -u %s", s.Result, name)}
	case s.Load != "loaded":
		return permanentError{fmt.Errorf("it cannot be loaded (%s)", s.Load)}
	case s.Skipped || s.MayExit:
		return nil
	}
	return permanentError{fmt.Errorf("it is not running, and is no oneshot; see journalctl -u %s", name)}
}

func get(ctx context.Context, address string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return permanentError{errors.New("its URL is not valid")}
	}
	// No proxy: the check is of this host.
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		// The wrapping error quotes the URL, with any token in it.
		return cmp.Or(errors.Unwrap(err), err)
	}
	_ = response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered with status %d", response.StatusCode)
	}
	return nil
}

func dial(ctx context.Context, address string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}

func subjectOf(c policy.Check) string {
	if u, err := url.Parse(c.HTTP); err == nil && c.HTTP != "" {
		return u.Scheme + "://" + u.Host + u.Path
	}
	return cmp.Or(c.Unit, c.TCP, strings.Join(c.Command, " "), "a URL")
}
