package host

import (
	"cmp"
	"runtime"
	"sync"
)

const (
	// minPerWorker is the fewest paths that are worth a thread, and maxWorkers bounds our load on a busy host.
	minPerWorker = 64
	maxWorkers   = 4
)

// forEach calls do for each index below n, and gives the first error. Large work
// is cut into runs that go side by side, each in order and with its own cursor.
func (h *Host) forEach(n int, do func(c *cursor, i int) error) error {
	count := min(n/minPerWorker, maxWorkers, runtime.GOMAXPROCS(0))
	if count < 2 || h.serial || h.Step != nil {
		return h.run(0, n, do)
	}
	errs := make([]error, count)
	var workers sync.WaitGroup
	for s := range count {
		workers.Go(func() { errs[s] = h.run(n*s/count, n*(s+1)/count, do) })
	}
	workers.Wait()
	return cmp.Or(errs...)
}

func (h *Host) run(from, to int, do func(*cursor, int) error) error {
	c := cursor{host: h}
	defer c.close()
	for i := from; i < to; i++ {
		if err := do(&c, i); err != nil {
			return err
		}
	}
	return nil
}
