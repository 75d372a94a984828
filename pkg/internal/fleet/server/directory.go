package server

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/klog/v2"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/rollout"
)

// onlyPool is the pool of a directory that declares none.
const onlyPool = "all"

// directory is one reading of the server's directory.
type directory struct {
	input     *config.Input
	pools     []*rollout.Pool
	inventory inventory
	warnings  []string
}

func loadDirectory(path string, o config.LoadOptions) (*directory, error) {
	input, err := config.Load([]string{path}, o)
	if err != nil {
		return nil, err
	}
	// Taken at its word, it would drop each pool's pause and pins, and each denial.
	if len(input.Fragments)+len(input.Pools) == 0 {
		return nil, fmt.Errorf("there is no config in %s", path)
	}
	d := &directory{input: input}
	for _, w := range input.Warnings {
		d.warnings = append(d.warnings, w.String())
	}
	for _, doc := range input.Inventories {
		rules, err := parseInventory(doc.Data)
		if err != nil {
			return nil, fmt.Errorf("cannot read the inventory in %s: %w", doc.File, err)
		}
		d.inventory = append(d.inventory, rules...)
	}
	return d, d.loadPools()
}

func (d *directory) loadPools() error {
	if len(d.input.Pools) == 0 {
		// A pools file that is lost must not give each host the secrets of all roles.
		if roles := d.input.Roles(); len(roles) > 1 {
			return fmt.Errorf("cannot tell which hosts get which of the roles %q: add a MachineConfigPool for each", roles)
		}
		d.pools = []*rollout.Pool{rollout.Everything(onlyPool)}
		return nil
	}
	files := map[string]string{}
	for _, doc := range d.input.Pools {
		p, err := rollout.ParsePool(doc.Data)
		if err != nil {
			return fmt.Errorf("%s: %w", doc.File, err)
		}
		if other, ok := files[p.Name]; ok {
			return fmt.Errorf("cannot use pool %s: it is declared in %s and again in %s", p.Name, other, doc.File)
		}
		files[p.Name], d.pools = doc.File, append(d.pools, p)
	}
	for _, f := range d.input.Fragments {
		if !slices.ContainsFunc(d.pools, func(p *rollout.Pool) bool { return p.Selects(f.Labels) }) {
			d.warnings = append(d.warnings, fmt.Sprintf("%s: no pool selects %s, so no host gets it", f.File, f.Name))
		}
	}
	return nil
}

// followLoop renders d, and then the directory again after each change.
func (s *Server) followLoop(ctx context.Context, d *directory) {
	for {
		// An edit may well be the cure for a download that hangs, so it ends the round.
		round, stop := context.WithCancel(ctx)
		var rendering sync.WaitGroup
		if d != nil {
			rendering.Go(func() { s.renderAll(round, d) })
		}
		select {
		case <-ctx.Done():
		case <-s.watcher.Changed():
		case <-s.reread:
		}
		stop()
		if rendering.Wait(); ctx.Err() != nil {
			return
		}
		d = s.read(ctx)
	}
}

// read puts the directory's pools and inventory into force, and stops each
// rollout until its pool is rendered. It returns nil for a directory that cannot
// be used, which changes no host.
func (s *Server) read(ctx context.Context) *directory {
	d, err := loadDirectory(s.opts.Dir, s.opts.Load)
	// What was read in the midst of edits may be half of a change.
	for ctx.Err() == nil && s.watcher.Debounce(ctx) {
		d, err = loadDirectory(s.opts.Dir, s.opts.Load)
	}
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		d = nil
		klog.ErrorS(err, "No rollout goes on until the directory is mended", "dir", s.opts.Dir)
	}
	_ = s.step(func() error { // a failure to save is logged, shown and tried again
		for _, p := range s.state.Pools {
			p.current, p.problem = false, ""
		}
		if s.dirErr = err; d != nil {
			s.adoptLocked(d)
		}
		return nil
	})
	return d
}

func (s *Server) adoptLocked(d *directory) {
	s.specs, s.state.Inventory = d.pools, d.inventory
	maps.DeleteFunc(s.state.Pools, func(name string, _ *pool) bool {
		return !slices.ContainsFunc(d.pools, func(p *rollout.Pool) bool { return p.Name == name })
	})
	for _, spec := range d.pools {
		if s.state.Pools[spec.Name] == nil {
			s.state.Pools[spec.Name] = &pool{}
		}
		s.state.Pools[spec.Name].spec = spec
	}
	for _, h := range s.state.Hosts {
		s.placeLocked(h)
	}
	s.warnings = nil
	s.warnLocked(d.warnings)
}

// warnLocked adds the warnings that are not shown yet.
func (s *Server) warnLocked(warnings []string) {
	const limit = 100
	for _, w := range warnings {
		if len(s.warnings) < limit && !slices.Contains(s.warnings, w) {
			klog.InfoS("Warning in the directory", "warning", w)
			s.warnings = append(s.warnings, w)
		}
	}
}
