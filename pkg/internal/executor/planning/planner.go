// Package planning compares a host with a target, or with its own generation. It gathers
// the facts that package plan needs, and allows for an open update. It changes nothing
// and takes no lock.
package planning

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/executor/health"
	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/internal/packages"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
)

// Planner reads one host.
type Planner struct {
	Host  *host.Host
	Store *store.Store
	// System is nil for an offline tree.
	System System
	Boot   Boot
	Now    func() time.Time
	Cache  *ConfigCache
}

// System is what a plan must know of the running host.
type System interface {
	health.System
	Booted() bool
	OwnUnit(ctx context.Context) string
	SystemState(ctx context.Context) (string, error)
}

// Boot is what a plan must know of the boot backend.
type Boot interface {
	// Facts is asked only if the config's OS part changes. from is what the host has.
	Facts(ctx context.Context, from config.OS) (plan.BootFacts, error)
	// CheckNextBoot fails if someone else has staged an OS, which a reboot would
	// switch to or drop.
	CheckNextBoot(ctx context.Context) error
}

// ConfigCache spares a second decoding of the stored config that was last read.
type ConfigCache struct {
	mu     sync.Mutex
	digest string
	value  *config.Resolved
	// downloads are those of the proposals that were made since the last Clear.
	downloads []*packages.Workspace
}

func (c *ConfigCache) closeLater(w *packages.Workspace) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.downloads = append(c.downloads, w)
}

// Clear frees the cached config, and removes the packages that were downloaded for plans.
func (c *ConfigCache) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range c.downloads {
		w.Close()
	}
	c.digest, c.value, c.downloads = "", nil, nil
}

// The errors that a caller acts on.
var (
	// ErrStale comes from Apply and OpenPlan. A new plan may succeed.
	ErrStale = errors.New("the host has changed since the plan was made")
	// ErrGeneration comes for a lower generation, or an equal one with other contents.
	ErrGeneration = errors.New("generations only go forward")
	// ErrUnfinished comes while an update is open that no newer one can take over.
	ErrUnfinished = errors.New("an earlier update must end first")
)

func (pl Planner) live() bool { return pl.System != nil }
