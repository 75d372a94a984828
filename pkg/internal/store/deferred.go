package store

import "slices"

// maxDeferred bounds the names that each generation keeps.
const maxDeferred = 50

// Deferred names the changes that were written during one boot, and take effect at the next.
type Deferred struct {
	BootID  string   `json:"bootID"`
	Changes []string `json:"changes"`
	// More is set if some were left out.
	More bool `json:"more,omitempty"`
}

// With adds changes that were written in a boot, and forgets those of earlier boots.
// An offline tree has no boot ID, and nothing to wait for.
func (d Deferred) With(bootID string, changes []string) Deferred {
	if d.BootID != bootID {
		d = Deferred{}
	}
	if bootID == "" || len(changes) == 0 {
		return d
	}
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(d.Changes, changes))))
	return Deferred{bootID, all[:min(len(all), maxDeferred)], d.More || len(all) > maxDeferred}
}

// Waiting lists, for people, what has yet to take effect in a boot.
func (d Deferred) Waiting(bootID string) []string {
	switch {
	case d.BootID != bootID:
		return nil
	case d.More:
		return append(slices.Clone(d.Changes), "and more")
	}
	return d.Changes
}
