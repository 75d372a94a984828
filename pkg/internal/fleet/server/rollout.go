package server

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/fleet/wire"
	"github.com/mcagent/mcagent/pkg/internal/member"
	"github.com/mcagent/mcagent/pkg/internal/rollout"
	"github.com/mcagent/mcagent/pkg/internal/wait"
)

const (
	// saveDelay is how long the reports of hosts may stay unsaved.
	saveDelay       = 30 * time.Second
	saveRetry       = 5 * time.Second
	minStepInterval = 10 * time.Millisecond
)

// pool is one pool's rollout. Its exported fields are durable.
type pool struct {
	Target render `json:"target,omitzero"`
	// Stable is the last target that the whole pool reached.
	Stable render `json:"stable,omitzero"`
	// History ends in Target, and Renders has those that it keeps, by name.
	History rollout.History   `json:"history,omitzero"`
	Renders map[string]render `json:"renders,omitempty"`
	// Pins is what the latest render's remote files and image stood for when first looked up.
	Pins config.Pins `json:"pins,omitzero"`
	// Paused is an operator's pause. The pool's file has its own.
	Paused bool `json:"paused,omitempty"`
	// Approval is for Target. It is dropped when that changes.
	Approval rollout.Approval `json:"approval,omitzero"`
	// Ignored is the input that was passed over when the pool was last rendered.
	Ignored config.Ignored `json:"ignored,omitempty"`
	// ModeEdits counts the edits that only gave a file the default mode, since the
	// config's digest last changed. See [config.Resolved.SpellsOutDefaultMode].
	ModeEdits int `json:"modeEdits,omitempty"`

	// BehindSince is when the pool was last up to date, and zero while it is.
	BehindSince time.Time `json:"behindSince,omitzero"`

	// spec is nil until the directory has been read.
	spec *rollout.Pool
	// current is set while the latest render is that of what the directory holds.
	// Otherwise the rollout stands still, and problem may say why.
	current bool
	problem string
	// makingConfigs is set while a host lacks its own config. The rollout stands still then
	// too, so that a value which one host lacks is found before any host changes.
	makingConfigs bool
}

// decideLoop moves the rollouts on whenever something has changed.
func (s *Server) decideLoop(ctx context.Context) {
	for {
		start := time.Now()
		_ = s.step(nil) // An error is logged, shown in the status, and retried at nextStep.
		s.mu.Lock()
		next := s.nextStep
		s.mu.Unlock()
		// A step costs time in proportion to the fleet. Waiting as long again lets the next
		// step handle many reports, so that the cost of a rollout stays linear.
		if wait.Sleep(ctx, max(time.Since(start), minStepInterval)) != nil || s.wake.Wait(ctx, next) != nil {
			return
		}
	}
}

// step makes a change under the lock, decides who goes next, and saves the
// result. Only then may hosts see it: a generation that a crash could make us
// forget would be used twice.
func (s *Server) step(change func() error) error {
	s.stepping.Lock()
	defer s.stepping.Unlock()
	data, err := s.decide(change)
	if data == nil {
		return err
	}
	err = saveState(s.opts.StateDir, data)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.saveErr = err; err != nil {
		klog.ErrorS(err, "No host is given anything new until the state can be saved")
		s.mustSave, s.nextStep = true, time.Now().Add(saveRetry)
		return err
	}
	s.publishLocked()
	return nil
}

// decide returns the state to save, or nil if that can wait.
func (s *Server) decide(change func() error) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if change != nil {
		if err := change(); err != nil {
			return nil, err
		}
		s.mustSave = true
		s.wake.Notify() // The loop must set its timer to the new nextStep.
	}
	now := time.Now()
	s.nextStep = time.Time{}
	s.eachDecisionLocked(now, func(name string, p *pool, d rollout.Decision) {
		if !p.makingConfigs {
			s.carryOutLocked(name, p, d, now)
		} else if s.hostsErr == nil {
			s.hostsLackConfigs.Notify()
		}
	})
	if due := s.savedAt.Add(saveDelay); !s.mustSave && (!s.unsaved || now.Before(due)) {
		if s.unsaved {
			s.nextStep = rollout.Earlier(s.nextStep, due)
		}
		return nil, nil
	}
	s.mustSave, s.unsaved, s.savedAt = false, false, now
	return json.Marshal(s.state)
}

// eachDecisionLocked asks what each pool should do, in the order of their names.
func (s *Server) eachDecisionLocked(now time.Time, f func(name string, p *pool, d rollout.Decision)) {
	members := map[string][]rollout.Node{}
	var controlPlane []*host
	for _, p := range s.state.Pools {
		p.makingConfigs = false
		if p.Approval.VoidFor(p.Target.Name) {
			p.Approval = rollout.Approval{}
		}
	}
	for _, h := range s.state.Hosts {
		if h.Forgotten || h.Pool == "" {
			continue
		}
		if p := s.state.Pools[h.Pool]; p != nil && len(h.reviewConfigs(p)) > 0 {
			p.makingConfigs = true
		}
		members[h.Pool] = append(members[h.Pool], h.node())
		if h.place.controlPlane {
			controlPlane = append(controlPlane, h)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.state.Pools)) {
		p := s.state.Pools[name]
		spec := p.rules(name)
		spec.Paused = spec.Paused || p.Paused || p.makingConfigs
		busy := slices.ContainsFunc(controlPlane, func(h *host) bool { return h.Pool != name && new(h.node()).HoldsControlPlane() })
		in := rollout.Input{
			Pool: &spec, Target: p.Target.Name, Stable: p.Stable.Name, Approval: p.Approval, Nodes: members[name], ControlPlaneBusy: busy, Now: now,
			BehindSince: p.BehindSince,
			Keys:        s.keyInputLocked(name, p),
		}
		in.UseHistory(p.History, !p.current)
		f(name, p, rollout.Next(in))
	}
}

// rules returns a copy of the pool's settings.
func (p *pool) rules(name string) rollout.Pool {
	if p.spec == nil {
		return *rollout.Unreadable(name)
	}
	return *p.spec
}

func (s *Server) carryOutLocked(name string, p *pool, d rollout.Decision, now time.Time) {
	for _, a := range d.Assign {
		r := p.Target
		if a.Config != r.Name {
			r = p.Stable
		}
		h := s.state.Hosts[a.Node]
		h.assign(r)
		klog.InfoS("Assigned a config", "host", h.name, "generation", h.Generation, "config", r.Name)
	}
	for _, node := range d.Retry {
		s.state.Hosts[node].grantRetry(now)
		klog.InfoS("Asked a host to retry", "host", node)
	}
	for _, in := range d.Instruct {
		s.state.Hosts[in.Node].Instructions = in.Instructions
	}
	if len(d.Assign)+len(d.Retry)+len(d.Instruct) > 0 {
		s.mustSave = true
	}
	if d.Complete != p.BehindSince.IsZero() {
		if p.BehindSince, s.unsaved = now, true; d.Complete {
			p.BehindSince = time.Time{}
		}
	}
	if history, changed := p.History.Observed(d, now); changed {
		p.setHistory(history)
		s.mustSave = true
	}
	if d.Complete && d.Counts.Updated > 0 && p.Stable != p.Target {
		p.Stable, s.mustSave = p.Target, true
		klog.InfoS("Pool is up to date", "pool", name, "config", p.Target.Name)
	}
	s.nextStep = rollout.Earlier(s.nextStep, d.RecheckAt)
}

// publishLocked offers each host what the saved state gives it, and lets go of
// the trees that it no longer names.
func (s *Server) publishLocked() {
	for _, h := range s.state.Hosts {
		o := offer{instructions: string(member.Encode(h.Instructions)), instructionsVersion: h.Instructions.Version()}
		if h.Generation > 0 && h.Pool != "" {
			o.manifest = h.manifest()
			if !h.Claimed {
				o.tree = s.trees[h.Desired.Root]
			}
		}
		if o != h.offer && h.stream != nil {
			h.stream.wake.Notify()
		}
		h.offer = o
	}
	roots := s.state.roots()
	maps.DeleteFunc(s.trees, func(root string, _ *wire.Walk) bool { return !roots[root] })
	s.forgetKeysLocked()
}
