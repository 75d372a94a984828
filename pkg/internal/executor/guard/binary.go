package guard

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/mcagent/mcagent/pkg/internal/atomicfile"
	"github.com/mcagent/mcagent/pkg/internal/store"
)

const (
	defaultBinary = store.Dir + "/guard"
	// noexecBinary is for a host whose /var is mounted noexec.
	noexecBinary = "/usr/local/libexec/mcagent-guard"

	stampNote = "guard.json"
)

// stamp tells whether the copy is still a good one of this program, without reading either.
type stamp struct {
	Path    string    `json:"path"`
	Program fileStamp `json:"program"`
	Copy    fileStamp `json:"copy"`
}

// fileStamp differs after any change to a file, that of its mode or label too.
type fileStamp struct {
	Size     int64  `json:"size"`
	Inode    uint64 `json:"inode"`
	Modified int64  `json:"modified"`
	Changed  int64  `json:"changed"`
	Mode     uint32 `json:"mode"`
}

func stampOf(path string) fileStamp {
	var st unix.Stat_t
	_ = unix.Stat(path, &st) // A file that is missing gets the zero stamp.
	return fileStamp{st.Size, st.Ino, st.Mtim.Nano(), st.Ctim.Nano(), st.Mode}
}

// copyBinary keeps a copy of this program that no upgrade or eviction takes away.
// If it has made a new one, the caller notes the stamp once no other guard runs.
func (g Units) copyBinary(force bool) (now stamp, copied bool, err error) {
	now.Path = defaultBinary
	var fs unix.Statfs_t
	if unix.Statfs(g.Store.Path(), &fs) == nil && fs.Flags&unix.ST_NOEXEC != 0 {
		now.Path = noexecBinary
	}
	target, err := g.Host.Path(now.Path)
	if err != nil {
		return now, false, err
	}
	now.Program, now.Copy = stampOf(g.Executable), stampOf(target)
	var last stamp
	if !force && g.Store.ReadNote(stampNote, &last) == nil && last == now {
		return now, false, nil
	}
	self, err := os.Open(g.Executable)
	if err != nil {
		return now, false, err
	}
	defer self.Close()
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return now, false, err
	}
	if err := atomicfile.Copy(target, self, 0o700); err != nil {
		return now, false, err
	}
	if g.Host.SELinux() {
		// systemd may not execute what is labelled as /var/lib.
		if err := unix.Setxattr(target, "security.selinux", []byte("system_u:object_r:bin_t:s0"), 0); err != nil {
			return now, false, fmt.Errorf("cannot label %s: %w", now.Path, err)
		}
	}
	now.Copy = stampOf(target)
	return now, true, nil
}

// RemoveBinary removes the copy, which otherwise stays from one update to the next.
func (g Units) RemoveBinary() {
	for _, binary := range []string{defaultBinary, noexecBinary} {
		if p, err := g.Host.Path(binary); err == nil {
			_ = os.Remove(p)
		}
	}
}
