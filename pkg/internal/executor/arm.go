package executor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/atomicfile"
	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/systemd"
)

const (
	unitDir      = "/etc/systemd/system"
	guardService = "mcagent-guard.service"
	guardTimer   = "mcagent-guard.timer"
	guardEarly   = "mcagent-guard-early.service"
	guardWants   = "sysinit.target.wants"

	// standInTimer runs the guard once if we are killed while we install its units.
	standInTimer = "mcagent-guard-once.timer"
	standInDelay = 5 * time.Second

	guardBinary = store.Dir + "/guard"
	// spareBinary is for a host whose /var is mounted noexec.
	spareBinary = "/usr/local/libexec/mcagent-guard"
)

// arm installs and starts the guard. Its units exist only while a transaction
// is open, so they need no package, and leave nothing behind.
func (r *runner) arm() error {
	if !r.live() {
		return nil
	}
	if err := r.installGuard(); err != nil {
		return fmt.Errorf("cannot install the guard: %w", err)
	}
	return nil
}

func (r *runner) installGuard() error {
	binary, err := r.copyBinary()
	if err != nil {
		return err
	}
	work, blobs, err := r.guardWork(binary)
	if err != nil {
		return err
	}
	if differing, err := r.host.Differing(work); err != nil || len(differing) > 0 {
		defer r.scheduleStandIn(binary)()
		if err := r.host.Write(work, blobs); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(r.ctx, askTimeout)
	defer cancel()
	start := func() error {
		return errors.Join(r.System.QueueJob(ctx, host.Start, guardService), r.System.QueueJob(ctx, host.Start, guardTimer))
	}
	// systemd finds a new unit by itself, unless it remembers one as missing.
	if start() == nil {
		return nil
	}
	if err := r.System.DaemonReload(ctx); err != nil {
		return err
	}
	return start()
}

// scheduleStandIn may fail: the next run or boot also removes what a kill leaves.
func (r *runner) scheduleStandIn(binary string) (dismiss func()) {
	ask := func(request func(context.Context) error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.ctx), askTimeout)
		defer cancel()
		_ = request(ctx)
	}
	ask(func(ctx context.Context) error {
		return r.System.Schedule(ctx, standInTimer, standInDelay, binary, "resume", "--guard")
	})
	return func() {
		ask(func(ctx context.Context) error { return r.System.QueueJob(ctx, host.Stop, standInTimer) })
	}
}

func (e *Engine) guardWork(binary string) (work plan.Work, blobs config.MemBlobs, err error) {
	dir, err := e.host.Resolve(unitDir)
	if err != nil {
		return work, nil, err
	}
	wants := path.Join(dir, guardWants)
	for d := wants; !e.host.Exists(d); d = path.Dir(d) {
		work.Paths = append(work.Paths, plan.PathOp{Path: d, After: plan.Node{Type: plan.Directory, Mode: 0o755}})
	}
	blobs = config.MemBlobs{}
	for _, name := range []string{guardEarly, guardService, guardTimer} {
		text, err := systemd.Guard.ReadFile(name)
		if err != nil {
			return work, nil, err
		}
		content := blobs.Add(bytes.ReplaceAll(text, []byte(guardBinary), []byte(binary)))
		work.Paths = append(work.Paths,
			plan.PathOp{Path: path.Join(dir, name), After: plan.Node{Type: plan.File, Mode: 0o644, Content: content}},
			plan.PathOp{Path: path.Join(wants, name), After: plan.Node{Type: plan.Symlink, Target: "../" + name}})
	}
	slices.SortFunc(work.Paths, func(a, b plan.PathOp) int { return strings.Compare(a.Path, b.Path) })
	return work, blobs, nil
}

// armed looks for the file that is made first and removed last.
func (e *Engine) armed() bool {
	first := path.Join(unitDir, guardEarly)
	return e.host.Exists(first) || e.host.Staged(first) || e.host.Staged(path.Join(unitDir, guardWants))
}

func (r *runner) disarm() error {
	if !r.armed() {
		return nil
	}
	if r.live() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.ctx), askTimeout)
		defer cancel()
		// With no transaction the service ends by itself, so a failure to stop it does no harm.
		_ = r.System.RunJob(ctx, host.Stop, guardTimer)
		if !r.guard {
			// Last, so that it removes the files if we are killed before we have.
			defer func() { _ = r.System.RunJob(ctx, host.Stop, guardService) }()
		}
	}
	work, _, err := r.guardWork(guardBinary)
	if err == nil {
		err = r.host.Write(work.Reverse(), nil)
	}
	if err != nil {
		return fmt.Errorf("cannot remove the guard: %w", err)
	}
	return nil
}

// binaryStamp tells one executable from another without reading it.
type binaryStamp struct {
	Path     string `json:"path"`
	Size     int64  `json:"size"`
	Inode    uint64 `json:"inode"`
	Modified int64  `json:"modified"`
	Changed  int64  `json:"changed"`
}

const stampNote = "guard.json"

// copyBinary keeps a copy of this program that no upgrade or eviction takes away.
func (r *runner) copyBinary() (string, error) {
	binary := guardBinary
	var fs unix.Statfs_t
	if unix.Statfs(r.store.Path(), &fs) == nil && fs.Flags&unix.ST_NOEXEC != 0 {
		binary = spareBinary
	}
	target, err := r.host.Path(binary)
	if err != nil {
		return "", err
	}
	self, err := os.Open(r.Executable)
	if err != nil {
		return "", err
	}
	defer func() { _ = self.Close() }()
	var st syscall.Stat_t
	if err := syscall.Fstat(int(self.Fd()), &st); err != nil {
		return "", err
	}
	stamp, last := binaryStamp{binary, st.Size, st.Ino, st.Mtim.Nano(), st.Ctim.Nano()}, binaryStamp{}
	if info, err := os.Stat(target); err == nil && info.Size() == st.Size && r.store.ReadNote(stampNote, &last) == nil && last == stamp {
		return binary, nil
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return "", err
	}
	if err := atomicfile.Copy(target, self, 0o700); err != nil {
		return "", err
	}
	if r.host.SELinux() {
		// systemd may not execute what is labelled as /var/lib.
		if err := unix.Setxattr(target, "security.selinux", []byte("system_u:object_r:bin_t:s0"), 0); err != nil {
			return "", fmt.Errorf("cannot label %s: %w", binary, err)
		}
	}
	return binary, r.store.WriteNote(stampNote, stamp)
}

func (e *Engine) removeGuardBinary() {
	for _, binary := range []string{guardBinary, spareBinary} {
		if p, err := e.host.Path(binary); err == nil {
			_ = os.Remove(p)
		}
	}
}
