// Package watch tells when paths may have changed. It uses inotify and never polls.
//
// It watches each directory on the way to a path, links included, so the path
// may be missing, renamed into place, or behind a link that is swapped.
package watch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"
	"k8s.io/klog/v2"
)

const maxLinks = 40

// Paths is what to watch. Each is absolute, inside the watcher's root.
type Paths struct {
	// Nodes are watched themselves: a link at the last component is not followed.
	Nodes []string
	// Inputs are followed, and so is each entry of one that is a directory.
	Inputs []string
}

// Watcher signals once for each burst of changes.
type Watcher struct {
	root    string
	settle  time.Duration
	limit   time.Duration
	notify  *fsnotify.Watcher
	changed chan struct{}

	mu    sync.Mutex
	paths Paths
	dirs  map[string]*interest // by path in the root
	burst chan struct{}        // closed when the open burst ends; nil if there is none
}

// interest says which entries of one directory matter.
type interest struct {
	all   bool
	names map[string]struct{}
}

// New starts a watcher whose paths resolve as in a chroot to root. A burst is
// over when nothing has happened for settle, or when it has lasted for limit.
func New(root string, settle, limit time.Duration) (*Watcher, error) {
	root, err := filepath.Abs(root)
	if err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot watch files: %w", err)
	}
	notify, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, fmt.Errorf("cannot watch files: %w", err)
	}
	w := &Watcher{root: root, settle: settle, limit: limit, notify: notify, changed: make(chan struct{}, 1)}
	go w.run()
	return w, nil
}

// Changed receives after a burst. Bursts that nobody has received count as one.
func (w *Watcher) Changed() <-chan struct{} { return w.changed }

// Settle waits for the end of a burst that is under way, and reports whether
// there was one.
func (w *Watcher) Settle(ctx context.Context) bool {
	w.mu.Lock()
	burst := w.burst
	w.mu.Unlock()
	if burst == nil {
		return false
	}
	select {
	case <-burst:
	case <-ctx.Done():
	}
	return true
}

// Close stops the watcher.
func (w *Watcher) Close() error { return w.notify.Close() }

// Set replaces what is watched. The caller reads the paths after it, so that no
// change falls between. With an error, all that can be watched still is.
func (w *Watcher) Set(paths Paths) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.paths = paths
	return w.armLocked()
}

func (w *Watcher) run() {
	timer := time.NewTimer(0)
	timer.Stop()
	defer timer.Stop()
	var latest time.Time // when the open burst must end; zero if there is none
	for {
		select {
		case event, ok := <-w.notify.Events:
			if !ok {
				return
			}
			if !w.matters(event.Name) {
				continue
			}
		case _, ok := <-w.notify.Errors: // the queue overflowed, so anything may have changed
			if !ok {
				return
			}
		case <-timer.C:
			latest = time.Time{}
			w.signal()
			continue
		}
		if latest.IsZero() {
			latest = time.Now().Add(w.limit)
			w.mu.Lock()
			w.burst = make(chan struct{})
			w.mu.Unlock()
		}
		timer.Reset(min(w.settle, time.Until(latest)))
	}
}

func (w *Watcher) signal() {
	w.mu.Lock()
	err := w.armLocked()
	close(w.burst)
	w.burst = nil
	w.mu.Unlock()
	if err != nil && !errors.Is(err, fsnotify.ErrClosed) {
		klog.ErrorS(err, "Some changes will not be noticed at once")
	}
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

func (w *Watcher) matters(name string) bool {
	dir, base := path.Split(path.Join("/", strings.TrimPrefix(name, w.root)))
	w.mu.Lock()
	defer w.mu.Unlock()
	in := w.dirs[path.Clean(dir)]
	if in == nil {
		return false
	}
	_, named := in.names[base]
	return named || in.all && !strings.HasPrefix(base, ".")
}

// armLocked watches what the paths lead through today.
func (w *Watcher) armLocked() error {
	a := arming{w: w, dirs: map[string]*interest{}, links: map[string]string{}}
	for _, p := range w.paths.Nodes {
		if dir, ok := a.follow(path.Dir(p)); ok {
			a.watch(dir).names[path.Base(p)] = struct{}{}
		}
	}
	for _, p := range w.paths.Inputs {
		a.input(p)
	}
	for dir := range w.dirs {
		if a.dirs[dir] == nil {
			_ = w.notify.Remove(w.outside(dir)) // it fails if the directory took its watch along
		}
	}
	w.dirs = a.dirs
	return a.err
}

func (w *Watcher) outside(p string) string { return filepath.Join(w.root, p) }

// arming is one pass over the paths. Each directory is watched before it is
// looked into.
type arming struct {
	w     *Watcher
	dirs  map[string]*interest
	links map[string]string // the text of each link seen; empty for what is no link
	err   error
}

func (a *arming) input(p string) {
	dir, ok := a.follow(p)
	if !ok {
		return
	}
	if info, err := os.Stat(a.w.outside(dir)); err != nil || !info.IsDir() {
		return
	}
	a.watch(dir).all = true
	entries, _ := os.ReadDir(a.w.outside(dir)) // the reader of the input reports this error
	for _, e := range entries {
		if e.Type()&fs.ModeSymlink != 0 {
			a.follow(path.Join(dir, e.Name()))
		}
	}
}

// follow watches the way to p, and returns its real path if it exists.
func (a *arming) follow(p string) (string, bool) {
	at, rest, hops := "/", strings.Split(p, "/"), 0
	for len(rest) > 0 {
		name := rest[0]
		rest = rest[1:]
		next := path.Join(at, name)
		if name == "" || name == "." || name == ".." {
			at = next
			continue
		}
		a.watch(at).names[name] = struct{}{}
		target, ok := a.readlink(next)
		switch {
		case !ok || hops > maxLinks:
			return "", false
		case target == "":
			at = next
		default:
			if hops++; path.IsAbs(target) {
				at = "/"
			}
			rest = append(strings.Split(target, "/"), rest...)
		}
	}
	return at, true
}

func (a *arming) readlink(p string) (target string, exists bool) {
	if target, ok := a.links[p]; ok {
		return target, true
	}
	target, err := os.Readlink(a.w.outside(p))
	if err != nil && !errors.Is(err, syscall.EINVAL) {
		return "", false
	}
	a.links[p] = target
	return target, true
}

func (a *arming) watch(dir string) *interest {
	if in := a.dirs[dir]; in != nil {
		return in
	}
	in := &interest{names: map[string]struct{}{}}
	a.dirs[dir] = in
	err := a.w.notify.Add(a.w.outside(dir))
	if err != nil && a.err == nil && !errors.Is(err, fs.ErrNotExist) {
		a.err = fmt.Errorf("cannot watch %s: %w", dir, err)
	}
	return in
}
