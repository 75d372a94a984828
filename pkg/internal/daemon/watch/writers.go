package watch

import (
	"os"
	"syscall"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/filelock"
)

const (
	// writerInterval is how often a file that is being written is looked at again.
	// fsnotify does not report that a file was closed.
	writerInterval = 250 * time.Millisecond
	// quietTime is how long a file must have been left alone if the kernel does not
	// say whether it has a writer.
	quietTime = 10 * time.Second
)

// CheckWhole fails with filelock.ErrBeingWritten if f is still being written. The
// watcher then signals a change once the writer is done.
func (w *Watcher) CheckWhole(f *os.File) error {
	if !beingWritten(f) {
		return nil
	}
	name := f.Name()
	if _, awaited := w.awaited.LoadOrStore(name, true); !awaited {
		go w.awaitWriter(name)
	}
	return filelock.ErrBeingWritten
}

func (w *Watcher) awaitWriter(name string) {
	for writing := true; writing; {
		select {
		case <-w.closed:
			return
		case <-time.After(writerInterval):
		}
		// The name may lead to another file by now, even to a pipe.
		f, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			break
		}
		writing = beingWritten(f)
		_ = f.Close()
	}
	w.awaited.Delete(name)
	w.changed.Notify()
}

func beingWritten(f *os.File) bool {
	if has, known := filelock.HasWriter(f); known {
		return has
	}
	info, err := f.Stat()
	return err == nil && time.Since(info.ModTime()).Abs() < quietTime
}
