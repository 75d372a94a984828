// Package server gives bare hosts their configs over incremental xDS, and rolls
// changes out to them pool by pool.
//
// Four kinds of goroutine share a Server. Streams (delta.go) send each host what
// it is offered, and note what it says (streams.go). The reader (directory.go)
// renders the directory whenever it changes, and a second one (deny.go) looks only
// for denials. Steps (rollout.go), one at a time, decide who goes next, save that, and
// only then change what is offered.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"k8s.io/klog/v2"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/blob"
	"github.com/mcagent/mcagent/pkg/internal/daemon/watch"
	"github.com/mcagent/mcagent/pkg/internal/filelock"
	"github.com/mcagent/mcagent/pkg/internal/fleet/certs"
	"github.com/mcagent/mcagent/pkg/internal/fleet/wire"
	"github.com/mcagent/mcagent/pkg/internal/notify"
	"github.com/mcagent/mcagent/pkg/internal/rollout"
	"github.com/mcagent/mcagent/pkg/internal/sshkey"
)

// DefaultSettle lets a burst of edits become one change.
const DefaultSettle = 500 * time.Millisecond

// Options configures a server.
type Options struct {
	// Dir holds the configs, pools, policies and inventory.
	Dir string
	// Load says how to read it.
	Load config.LoadOptions
	// Resolve says how to fetch what it names. Refresh holds for the first render.
	Resolve config.ResolveOptions
	// StateDir is where generations, assignments and blobs are kept.
	StateDir string
	// TLS may be nil only with Plaintext, which believes each caller.
	TLS       *certs.Dir
	Plaintext bool
	// Settle is how long Dir must be quiet after an edit. Zero means DefaultSettle.
	Settle time.Duration
}

// Server is a config server.
type Server struct {
	opts  Options
	lock  *os.File
	blobs *blob.Store
	// watcher signals when edits have ended, and denyWatcher also while they go on.
	watcher, denyWatcher *watch.Watcher
	// wake asks for a step, and reread for the directory to be rendered again.
	wake, reread notify.Signal
	// hostsLackConfigs asks for hosts to be made their own configs.
	hostsLackConfigs notify.Signal
	// fetching counts the streams that subscribe to blobs.
	fetching atomic.Int64
	sent     traffic
	previews previews

	// stepping admits one step at a time. Take it, or a stream's lock, before mu and never after.
	stepping sync.Mutex

	mu    sync.Mutex
	state *state
	// trees holds the walk of each root in the state. None changes once it is here.
	trees map[string]*wire.Walk
	// keys has the SSH keys of those trees that were asked for.
	keys map[string]*sshkey.Declared
	// specs is the pools of the last good directory; nil until there has been one.
	specs []*rollout.Pool
	// unsaved is set if the state has changed, and mustSave if saving cannot wait.
	unsaved, mustSave         bool
	savedAt, nextStep         time.Time
	dirErr, saveErr, hostsErr error
	warnings                  []string
}

// New loads a server's state. The caller must call Close.
func New(opts Options) (_ *Server, err error) {
	if opts.Plaintext == (opts.TLS != nil) {
		return nil, errors.New("cannot serve: choose either certificates or plain text")
	}
	if opts.Dir, err = filepath.Abs(opts.Dir); err != nil {
		return nil, err
	}
	s := &Server{opts: opts, wake: notify.New(), reread: notify.New(), hostsLackConfigs: notify.New(), trees: map[string]*wire.Walk{}}
	if err := s.open(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	for root := range s.state.roots() {
		// Rendering again restores a pool's target. Without an older tree, hosts
		// still have their manifests, and are told that its blobs are gone.
		tree, err := wire.NewWalk(s.blobs, root)
		if err != nil || tree.Missing() > 0 {
			klog.ErrorS(err, "Some blobs of an assigned config are missing", "root", root)
		}
		s.trees[root] = tree
	}
	if s.specs, err = rollout.ParsePools(s.state.PoolDocuments); err != nil || len(s.specs) == 0 {
		s.specs = nil // Each host stays in its pool until the directory has been read.
	}
	for _, spec := range s.specs {
		s.poolLocked(spec.Name).spec = spec
	}
	for _, h := range s.state.Hosts {
		s.placeLocked(h)
	}
	if err := s.openPreviews(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.publishLocked()
	return s, nil
}

func (s *Server) open() (err error) {
	if s.lock, err = lockStateDir(s.opts.StateDir); err != nil {
		return err
	}
	if s.state, err = loadState(s.opts.StateDir); err != nil {
		return err
	}
	s.blobs = &blob.Store{Dir: s.opts.StateDir, Slack: 1 << 20}
	if err := s.blobs.Load(); err != nil {
		return fmt.Errorf("cannot read the server's blobs: %w", err)
	}
	settle := cmp.Or(s.opts.Settle, DefaultSettle)
	if s.watcher, err = watch.New("/", settle, time.Minute); err != nil {
		return err
	}
	s.opts.Load.CheckFile = s.watcher.CheckWhole
	if s.denyWatcher, err = watch.New("/", settle, settle); err != nil {
		return err
	}
	// The state is not watched, since each reading of the directory saves it and would cause another.
	state, err := filepath.Abs(s.opts.StateDir)
	if err != nil {
		return err
	}
	paths := watch.Paths{Inputs: []string{s.opts.Dir}, Except: state}
	if s.opts.Load.Recursive {
		paths.Trees = []string{s.opts.Dir}
	}
	if err := s.denyWatcher.Set(paths); err != nil {
		return err
	}
	if s.opts.Load.FilesDir != "" {
		files, err := filepath.Abs(s.opts.Load.FilesDir)
		if err != nil {
			return err
		}
		paths.Trees = append(paths.Trees, files)
	}
	return s.watcher.Set(paths)
}

// Close releases the state directory. Serve must have returned.
func (s *Server) Close() error {
	var errs []error
	for _, w := range []*watch.Watcher{s.watcher, s.denyWatcher} {
		if w != nil {
			errs = append(errs, w.Close())
		}
	}
	if s.blobs != nil {
		errs = append(errs, s.blobs.Close())
	}
	if s.lock != nil {
		errs = append(errs, filelock.Release(s.lock))
	}
	return errors.Join(errs...)
}

// Reload has the directory read again, for a change that inotify cannot see.
func (s *Server) Reload() { s.reread.Notify() }

// Serve answers hosts and operators on listener until ctx ends.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	g := grpc.NewServer(s.grpcOptions()...)
	discovery.RegisterAggregatedDiscoveryServiceServer(g, ads{server: s})
	wire.Register(g, s)

	// Read the directory before serving, since it may have denied a host while the server was down.
	first := s.read(ctx)
	ctx, stop := context.WithCancel(ctx)
	s.previews.stopping = ctx.Done()
	var loops sync.WaitGroup
	loops.Go(func() { s.followLoop(ctx, first) })
	loops.Go(func() { s.denyLoop(ctx) })
	loops.Go(func() { s.decideLoop(ctx) })
	loops.Go(func() {
		<-ctx.Done()
		g.Stop()
	})
	err := g.Serve(listener)
	stop()
	loops.Wait()
	if err != nil && !errors.Is(err, grpc.ErrServerStopped) {
		return fmt.Errorf("cannot serve on %s: %w", listener.Addr(), err)
	}
	return s.step(func() error { return nil })
}

func (s *Server) grpcOptions() []grpc.ServerOption {
	options := append(wire.ServerKeepalive(),
		grpc.ConnectionTimeout(time.Minute),
		grpc.MaxConcurrentStreams(16),
		grpc.MaxRecvMsgSize(1<<20),
		// TLS has a buffer already, and a second one for each idle host adds up.
		grpc.ReadBufferSize(0),
		grpc.WaitForHandlers(true),
	)
	if s.opts.TLS != nil {
		options = append(options, grpc.Creds(loggedHandshakes{credentials.NewTLS(s.opts.TLS.Server())}))
	}
	return options
}
