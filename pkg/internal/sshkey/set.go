package sshkey

import (
	"cmp"
	"slices"
	"strings"
)

// Key is the right to log in as one user with one key. The line's options and its
// comment are no part of it, and neither is the file or the fragment that has the line.
type Key struct {
	User        string `json:"user"`
	Fingerprint string `json:"fingerprint"`
}

func (k Key) String() string { return k.Fingerprint + " of " + k.User }

func compare(a, b Key) int {
	return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Fingerprint, b.Fingerprint))
}

// Set is sorted, and has each key once. No method changes it, and an empty result is nil.
type Set []Key

// Union returns the keys that are in any of the lists, which need not be sorted.
func Union(lists ...Set) Set {
	all := slices.Concat(lists...)
	slices.SortFunc(all, compare)
	return slices.Compact(all)
}

// In returns the keys in a user's text.
func In(text []byte, user string) Set {
	var keys Set
	for line := range strings.Lines(string(text)) {
		if fingerprint := Fingerprint(line); fingerprint != "" {
			keys = append(keys, Key{user, fingerprint})
		}
	}
	return Union(keys)
}

// Has reports whether k is in the set.
func (s Set) Has(k Key) bool {
	_, found := slices.BinarySearchFunc(s, k, compare)
	return found
}

// Only returns the keys that keep picks.
func (s Set) Only(keep func(Key) bool) (kept Set) {
	for _, k := range s {
		if keep(k) {
			kept = append(kept, k)
		}
	}
	return kept
}

// Minus returns the keys that other lacks.
func (s Set) Minus(other Set) Set { return s.Only(func(k Key) bool { return !other.Has(k) }) }
