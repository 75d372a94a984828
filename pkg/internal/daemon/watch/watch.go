// Package watch tells when paths may have changed. It uses inotify, and polls only
// a file that was found to be still being written.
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

	"github.com/mcagent/mcagent/pkg/internal/notify"
	"github.com/mcagent/mcagent/pkg/internal/symlink"
)

const gitDir = ".git"

// Paths is what to watch. Each is absolute, inside the watcher's root.
type Paths struct {
	// Nodes are watched themselves: a link at the last component is not followed.
	Nodes []string
	// Inputs are followed, and so is each entry of one that is a directory.
	Inputs []string
	// Trees are inputs with all that lies below them, hidden files too, but not
	// the directory Except or a .git.
	Trees  []string
	Except string
}

// Watcher signals once for each burst of changes.
type Watcher struct {
	root      string
	debounce  time.Duration
	limit     time.Duration
	fsWatcher *fsnotify.Watcher
	changed   notify.Signal
	// lost is notified when events may have been dropped, so that anything may have changed.
	lost notify.Signal
	// awaited has the names of the files whose writers are waited for, until closed is closed.
	awaited sync.Map
	closed  chan struct{}

	mu    sync.Mutex
	paths Paths
	dirs  map[string]*dirFilter // by path in the root
	burst chan struct{}         // closed when the open burst ends; nil if there is none
	// inodes gives the inode that each path is watched on, and watched the reverse.
	inodes  map[string]inode
	watched map[inode]string
}

// inode identifies a directory as inotify does. fsnotify goes by path, and so
// loses track of a directory that is renamed.
type inode struct{ device, number uint64 }

func inodeOf(info fs.FileInfo) inode {
	st := info.Sys().(*syscall.Stat_t)
	return inode{st.Dev, st.Ino}
}

// dirFilter says which entries of one directory matter.
type dirFilter struct {
	// all matches each entry that is not hidden, and hidden matches the others too.
	all, hidden bool
	names       map[string]bool
}

// New starts a watcher whose paths resolve as in a chroot to root. A burst is
// over when nothing has happened for debounce, or when it has lasted for limit.
func New(root string, debounce, limit time.Duration) (*Watcher, error) {
	root, err := filepath.Abs(root)
	if err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot watch files: %w", err)
	}
	fsWatcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, fmt.Errorf("cannot watch files: %w", err)
	}
	w := &Watcher{
		root: root, debounce: debounce, limit: limit, fsWatcher: fsWatcher, changed: notify.New(), lost: notify.New(),
		inodes: map[string]inode{}, watched: map[inode]string{}, closed: make(chan struct{}),
	}
	go w.run()
	// fsnotify may send an error with the lock held that Add needs, so whoever
	// receives them must never wait for an Add.
	go func() {
		for range fsWatcher.Errors {
			w.lost.Notify()
		}
	}()
	return w, nil
}

// Changed receives after a burst. Bursts that nobody has received count as one.
func (w *Watcher) Changed() <-chan struct{} { return w.changed }

// Debounce waits for the end of a burst that is under way, and reports whether
// there was one.
func (w *Watcher) Debounce(ctx context.Context) bool {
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
func (w *Watcher) Close() error { return w.fsWatcher.Close() }

// Set replaces what is watched. The caller reads the paths after it, so that no
// change falls between. With an error, all that can be watched still is.
func (w *Watcher) Set(paths Paths) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.paths = paths
	return w.rescanLocked()
}

func (w *Watcher) run() {
	defer close(w.closed)
	timer := time.NewTimer(0)
	timer.Stop()
	defer timer.Stop()
	var latest time.Time // when the open burst must end; zero if there is none
	for {
		select {
		case event, ok := <-w.fsWatcher.Events:
			if !ok {
				return
			}
			if !w.matters(event.Name) {
				continue
			}
		case <-w.lost:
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
		timer.Reset(min(w.debounce, time.Until(latest)))
	}
}

func (w *Watcher) signal() {
	w.mu.Lock()
	err := w.rescanLocked()
	close(w.burst)
	w.burst = nil
	w.mu.Unlock()
	if err != nil && !errors.Is(err, fsnotify.ErrClosed) {
		klog.ErrorS(err, "Some changes will not be noticed at once")
	}
	w.changed.Notify()
}

func (w *Watcher) matters(name string) bool {
	dir, base := path.Split(path.Join("/", strings.TrimPrefix(name, w.root)))
	w.mu.Lock()
	defer w.mu.Unlock()
	in := w.dirs[path.Clean(dir)]
	return in != nil && (in.names[base] || in.hidden && base != gitDir || in.all && !strings.HasPrefix(base, "."))
}

// rescanLocked watches the directories that the paths now lead through, and no others.
func (w *Watcher) rescanLocked() error {
	s := scan{w: w, dirs: map[string]*dirFilter{}, inodes: map[inode]*dirFilter{}, links: map[string]string{}}
	if w.paths.Except != "" {
		s.except, _ = s.follow(w.paths.Except)
	}
	for _, p := range w.paths.Nodes {
		if dir, ok := s.follow(path.Dir(p)); ok {
			s.watch(dir).names[path.Base(p)] = true
		}
	}
	for _, p := range w.paths.Inputs {
		s.input(p, false)
	}
	for _, p := range w.paths.Trees {
		s.input(p, true)
	}
	for dir := range w.inodes {
		if s.dirs[dir] == nil {
			w.unwatchLocked(dir)
		}
	}
	w.dirs = s.dirs
	return s.err
}

func (w *Watcher) watchLocked(dir string, id inode) error {
	if w.inodes[dir] != id {
		w.unwatchLocked(dir)
		w.unwatchLocked(w.watched[id])
	}
	w.inodes[dir], w.watched[id] = id, dir
	return w.fsWatcher.Add(w.fullPath(dir))
}

func (w *Watcher) unwatchLocked(dir string) {
	if id, ok := w.inodes[dir]; ok {
		_ = w.fsWatcher.Remove(w.fullPath(dir)) // This fails if the directory is gone, and its watch with it.
		delete(w.inodes, dir)
		delete(w.watched, id)
	}
}

// fullPath gives the name by which this process knows a path in the root.
func (w *Watcher) fullPath(p string) string { return filepath.Join(w.root, p) }

// scan is one pass over the paths. Each directory is watched before it is
// looked into.
type scan struct {
	w      *Watcher
	dirs   map[string]*dirFilter
	inodes map[inode]*dirFilter
	except string
	links  map[string]string // the text of each link seen; empty for what is no link
	err    error
}

func (s *scan) input(p string, deep bool) {
	dir, ok := s.follow(p)
	if !ok || deep && dir == s.except {
		return
	}
	if info, err := os.Stat(s.w.fullPath(dir)); err != nil || !info.IsDir() {
		return
	}
	in := s.watch(dir)
	in.all, in.hidden = true, in.hidden || deep
	entries, _ := os.ReadDir(s.w.fullPath(dir)) // Whoever reads the input reports this error.
	for _, e := range entries {
		if e.Type()&fs.ModeSymlink != 0 {
			s.follow(path.Join(dir, e.Name()))
		} else if deep && e.IsDir() && e.Name() != gitDir {
			s.input(path.Join(dir, e.Name()), true)
		}
	}
}

// follow watches the way to p, and returns its real path if it exists.
func (s *scan) follow(p string) (string, bool) {
	resolved, err := symlink.Resolve(p, func(element string) (string, error) {
		s.watch(path.Dir(element)).names[path.Base(element)] = true
		if target, ok := s.links[element]; ok {
			return target, nil
		}
		target, err := os.Readlink(s.w.fullPath(element))
		if err != nil && !errors.Is(err, syscall.EINVAL) {
			return "", err
		}
		s.links[element] = target
		return target, nil
	})
	return resolved, err == nil
}

func (s *scan) watch(dir string) *dirFilter {
	if in := s.dirs[dir]; in != nil {
		return in
	}
	in := &dirFilter{names: map[string]bool{}}
	info, err := os.Stat(s.w.fullPath(dir))
	if err == nil {
		// The events of a directory that is mounted in two places come under the first name.
		if id := inodeOf(info); s.inodes[id] != nil {
			in = s.inodes[id]
		} else {
			s.inodes[id], err = in, s.w.watchLocked(dir, id)
		}
	}
	if s.dirs[dir] = in; err != nil && s.err == nil && !errors.Is(err, fs.ErrNotExist) {
		s.err = fmt.Errorf("cannot watch %s: %w", dir, err)
	}
	return in
}
