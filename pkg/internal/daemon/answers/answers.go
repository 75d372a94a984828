// Package answers answers a pool's requests to plan a config. It works beside the
// daemon's loop, so that a long drain delays no answer, and a slow plan no update.
package answers

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/backoff"
	"github.com/mcagent/mcagent/pkg/internal/member"
	"github.com/mcagent/mcagent/pkg/internal/wait"
)

const (
	// planTimeout allows for the download of packages.
	planTimeout = 10 * time.Minute
	// After slowPlan the host says stillPlanning, so that it is not taken for an agent that cannot answer.
	slowPlan      = 5 * time.Second
	stillPlanning = "it is still planning"
)

// An answer that is no plan is worked out again, since its cause may pass.
var retryBackoff = backoff.Exponential{Initial: 2 * time.Second, Max: 10 * time.Minute}

// Board holds the requests that stand, and the answers so far. Any goroutine may call its methods.
type Board struct {
	plan    func(context.Context, member.PlanRequest) member.PlanAnswer
	publish func([]member.PlanAnswer)
	workers sync.WaitGroup

	mu sync.Mutex
	// host is empty until the host has been looked at. No request is worked on before that.
	host     string
	requests []member.PlanRequest
	running  map[member.PlanRequest]context.CancelFunc
	answers  map[member.PlanRequest]member.PlanAnswer
}

// New returns a board that works out each answer with plan, and hands all of them to publish after each change.
func New(plan func(context.Context, member.PlanRequest) member.PlanAnswer, publish func([]member.PlanAnswer)) *Board {
	return &Board{
		plan: plan, publish: publish,
		running: map[member.PlanRequest]context.CancelFunc{}, answers: map[member.PlanRequest]member.PlanAnswer{},
	}
}

// SetRequests begins work on the new requests, and drops the work and the answers of those that are gone.
func (b *Board) SetRequests(requests []member.PlanRequest) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.requests = requests
	for r, stop := range b.running {
		if !slices.Contains(requests, r) {
			stop()
			delete(b.running, r)
			delete(b.answers, r)
			b.publishLocked()
		}
	}
	b.startLocked()
}

// SetHost takes a text that differs whenever the host may plan differently. A new one has
// each request planned again. Until then, the earlier answers stand.
func (b *Board) SetHost(version string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if version == b.host {
		return
	}
	for _, stop := range b.running {
		stop()
	}
	clear(b.running)
	b.host = version
	b.startLocked()
}

// Close drops all requests, and returns once no plan is being made.
func (b *Board) Close() {
	b.SetRequests(nil)
	b.workers.Wait()
}

func (b *Board) startLocked() {
	for _, r := range b.requests {
		if b.host != "" && b.running[r] == nil {
			ctx, stop := context.WithCancel(context.Background())
			b.running[r] = stop
			b.workers.Go(func() { b.work(ctx, r) })
		}
	}
}

func (b *Board) work(ctx context.Context, r member.PlanRequest) {
	slow := time.AfterFunc(slowPlan, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if _, answered := b.answers[r]; !answered && ctx.Err() == nil {
			b.answers[r] = member.PlanAnswer{ID: r.ID, Busy: stillPlanning}
			b.publishLocked()
		}
	})
	defer slow.Stop()
	for failures := 1; ; failures++ {
		limited, cancel := context.WithTimeout(ctx, planTimeout)
		answer := b.plan(limited, r)
		cancel()
		answer.ID = r.ID
		b.mu.Lock()
		if ctx.Err() == nil {
			b.answers[r] = answer
			b.publishLocked()
		}
		b.mu.Unlock()
		if answer.Busy == "" && answer.Error == "" || wait.Sleep(ctx, retryBackoff.Delay(failures, rand.Float64())) != nil {
			return
		}
	}
}

func (b *Board) publishLocked() {
	b.publish(slices.SortedFunc(maps.Values(b.answers), func(a, b member.PlanAnswer) int { return cmp.Compare(a.ID, b.ID) }))
}
