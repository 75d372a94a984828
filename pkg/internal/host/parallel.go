package host

import (
	"cmp"
	"runtime"
	"sync"
)

const (
	// minShare is the least that is worth a thread, and maxShares bounds what we take of a busy host.
	minShare  = 64
	maxShares = 4
)

// forEach calls do for each index below n, and gives the first error. Large work
// is cut into runs that go side by side, each in order and with its own cursor.
func (h *Host) forEach(n int, do func(c *cursor, i int) error) error {
	shares := min(n/minShare, maxShares, runtime.GOMAXPROCS(0))
	if shares < 2 || h.serial || h.Step != nil {
		return h.run(0, n, do)
	}
	errs := make([]error, shares)
	var workers sync.WaitGroup
	for s := range shares {
		workers.Go(func() { errs[s] = h.run(n*s/shares, n*(s+1)/shares, do) })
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
