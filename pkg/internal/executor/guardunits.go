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

	// onceTimer runs the guard once if we are killed while we install its units.
	onceTimer = "mcagent-guard-once.timer"
	onceDelay = 5 * time.Second

	guardJobTimeout = 2 * time.Minute

	guardBinary = store.Dir + "/guard"
	// noexecBinary is for a host whose /var is mounted noexec.
	noexecBinary = "/usr/local/libexec/mcagent-guard"
)

// guardUnits installs and removes the guard. Its units exist only while a
// transaction is open, so they need no package, and leave nothing behind.
type guardUnits struct {
	host  *host.Host
	store *store.Store
	// system is nil for an offline tree, which gets no guard.
	system     System
	executable string
}

func (e *Engine) guardUnits() guardUnits { return guardUnits{e.host, e.store, e.System, e.Executable} }

// install writes and starts the units. It can be repeated.
func (g guardUnits) install(ctx context.Context) error {
	if g.system == nil {
		return nil
	}
	if err := g.writeAndStart(ctx); err != nil {
		return fmt.Errorf("cannot install the guard: %w", err)
	}
	return nil
}

func (g guardUnits) writeAndStart(ctx context.Context) error {
	binary, err := g.copyBinary()
	if err != nil {
		return err
	}
	work, blobs, err := g.work(binary)
	if err != nil {
		return err
	}
	if differing, err := g.host.Differing(work); err != nil || len(differing) > 0 {
		// These two may fail: the next run or boot also removes what a kill leaves.
		_ = g.system.Schedule(context.WithoutCancel(ctx), onceTimer, onceDelay, binary, "resume", "--guard")
		defer func() { _ = g.system.QueueJob(context.WithoutCancel(ctx), host.Stop, onceTimer) }()
		if err := g.host.Write(work, blobs); err != nil {
			return err
		}
	}
	start := func() error {
		return errors.Join(g.system.QueueJob(ctx, host.Start, guardService), g.system.QueueJob(ctx, host.Start, guardTimer))
	}
	// systemd finds a new unit by itself, unless it remembers one as missing.
	if start() == nil {
		return nil
	}
	reload, cancel := context.WithTimeout(ctx, guardJobTimeout)
	defer cancel()
	if err := g.system.DaemonReload(reload); err != nil {
		return err
	}
	return start()
}

func (g guardUnits) work(binary string) (work plan.Work, blobs config.MemBlobs, err error) {
	dir, err := g.host.Resolve(unitDir)
	if err != nil {
		return work, nil, err
	}
	wants := path.Join(dir, guardWants)
	for d := wants; !g.host.Exists(d); d = path.Dir(d) {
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

// installed looks for the file that is made first and removed last.
func (g guardUnits) installed() bool {
	first := path.Join(unitDir, guardEarly)
	return g.host.Exists(first) || g.host.Staged(first) || g.host.Staged(path.Join(unitDir, guardWants))
}

// remove stops the units and removes their files. The guard itself passes
// fromGuard, and its service is then left to end by itself.
func (g guardUnits) remove(ctx context.Context, fromGuard bool) error {
	if !g.installed() {
		return nil
	}
	if g.system != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), guardJobTimeout)
		defer cancel()
		// With no transaction the service ends by itself, so a failure to stop it does no harm.
		_ = g.system.RunJob(ctx, host.Stop, guardTimer)
		if !fromGuard {
			// The service stops last, so that it removes the files if we are killed before we have.
			defer func() { _ = g.system.RunJob(ctx, host.Stop, guardService) }()
		}
	}
	work, _, err := g.work(guardBinary)
	if err == nil {
		err = g.host.Write(work.Reverse(), nil)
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
func (g guardUnits) copyBinary() (string, error) {
	binary := guardBinary
	var fs unix.Statfs_t
	if unix.Statfs(g.store.Path(), &fs) == nil && fs.Flags&unix.ST_NOEXEC != 0 {
		binary = noexecBinary
	}
	target, err := g.host.Path(binary)
	if err != nil {
		return "", err
	}
	self, err := os.Open(g.executable)
	if err != nil {
		return "", err
	}
	defer self.Close()
	var st syscall.Stat_t
	if err := syscall.Fstat(int(self.Fd()), &st); err != nil {
		return "", err
	}
	stamp, last := binaryStamp{binary, st.Size, st.Ino, st.Mtim.Nano(), st.Ctim.Nano()}, binaryStamp{}
	if info, err := os.Stat(target); err == nil && info.Size() == st.Size && g.store.ReadNote(stampNote, &last) == nil && last == stamp {
		return binary, nil
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return "", err
	}
	if err := atomicfile.Copy(target, self, 0o700); err != nil {
		return "", err
	}
	if g.host.SELinux() {
		// systemd may not execute what is labelled as /var/lib.
		if err := unix.Setxattr(target, "security.selinux", []byte("system_u:object_r:bin_t:s0"), 0); err != nil {
			return "", fmt.Errorf("cannot label %s: %w", binary, err)
		}
	}
	return binary, g.store.WriteNote(stampNote, stamp)
}

func (g guardUnits) removeBinary() {
	for _, binary := range []string{guardBinary, noexecBinary} {
		if p, err := g.host.Path(binary); err == nil {
			_ = os.Remove(p)
		}
	}
}
