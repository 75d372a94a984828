package host

import (
	"fmt"
	"path"

	"golang.org/x/sys/unix"

	"github.com/mcagent/mcagent/pkg/plan"
)

// bulkWork is the size from which one syncfs is cheaper than an fsync of each
// file. Small work avoids syncfs, which also waits for everyone else's writes.
const bulkWork = 16

// flusher makes writes durable.
type flusher struct {
	bulk bool
	// open holds a descriptor for each directory, or in bulk for each file system.
	open    map[[2]uint64]int
	lastDir string
}

func newFlusher(work plan.Work) *flusher {
	return &flusher{bulk: len(work.Paths) >= bulkWork, open: map[[2]uint64]int{}}
}

// touch notes that the parent of p is to be flushed. That holds even if nothing
// changes there now: a run that crashed may have changed it without a flush.
func (f *flusher) touch(p string, a at) error {
	dir := path.Dir(p)
	if dir == f.lastDir {
		return nil
	}
	var st unix.Stat_t
	if err := unix.Fstat(a.dir, &st); err != nil {
		return err
	}
	key := [2]uint64{st.Dev, st.Ino}
	if f.bulk {
		key[1] = 0
	}
	if _, ok := f.open[key]; !ok {
		fd, err := a.sibling(".").open(unix.O_RDONLY|unix.O_DIRECTORY, 0)
		if err != nil {
			return err
		}
		f.open[key] = fd
	}
	f.lastDir = dir
	return nil
}

// file sees to it that an open file is durable after the next flush.
func (f *flusher) file(fd int) error {
	if f.bulk {
		return nil
	}
	return unix.Fsync(fd)
}

func (f *flusher) flush() error {
	sync := unix.Fsync
	if f.bulk {
		sync = unix.Syncfs
	}
	for _, fd := range f.open {
		if err := sync(fd); err != nil {
			return fmt.Errorf("cannot flush to disk: %w", err)
		}
	}
	return nil
}

func (f *flusher) close() {
	for _, fd := range f.open {
		_ = unix.Close(fd)
	}
}
