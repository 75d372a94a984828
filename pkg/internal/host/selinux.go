package host

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/atomicfile"
	"github.com/mcagent/mcagent/pkg/plan"
)

const relabelTimeout = 10 * time.Minute

// SELinux reports whether a live host labels its files.
func (h *Host) SELinux() bool { return h.live && h.Exists("/sys/fs/selinux/enforce") }

// relabel gives what was written the label that the host's policy assigns to its
// path. An original that came back with a label of its own keeps that.
func (w *writer) relabel() error {
	if !w.host.live {
		return w.host.relabelAtBoot()
	}
	if !w.host.SELinux() {
		return nil
	}
	var paths []string
	for _, op := range w.work.Paths {
		if op.After.Type != plan.Absent && op.After.Xattrs[selinuxLabel] == nil {
			paths = append(paths, op.Path)
		}
	}
	for _, op := range w.work.Records {
		if op.Before.Type == plan.Absent {
			paths = append(paths, op.Path)
		}
	}
	if len(paths) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), relabelTimeout)
	defer cancel()
	list := strings.NewReader(strings.Join(paths, "\x00") + "\x00")
	if _, err := w.host.Filter(ctx, list, "restorecon", "-i", "-F", "-0", "-f", "-"); err != nil {
		return fmt.Errorf("cannot set SELinux labels: %w", err)
	}
	return nil
}

// relabelAtBoot has an offline tree that uses SELinux label its files when it boots,
// since only its own kernel and policy can be relied on for that. OSTree labels a
// tree when it deploys it, and cannot act on the marker.
func (h *Host) relabelAtBoot() error {
	const marker = "/.autorelabel"
	text, _ := h.ReadFile("/etc/selinux/config")
	mode := ""
	for line := range strings.Lines(string(text)) {
		if value, ok := strings.CutPrefix(strings.TrimSpace(line), "SELINUX="); ok {
			mode = strings.ToLower(strings.Trim(value, `"' `))
		}
	}
	if mode != "enforcing" && mode != "permissive" || h.Exists(marker) || h.Exists("/ostree") {
		return nil
	}
	if err := atomicfile.Write(filepath.Join(h.dir, marker), nil, 0o644); err != nil {
		return fmt.Errorf("cannot have the next boot set SELinux labels: %w", err)
	}
	return nil
}
