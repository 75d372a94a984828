package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/policy"
)

// Delta is how a host differs from a config, and what would end the difference.
type Delta struct {
	// Changes are sorted by kind, and then by name.
	Changes []policy.Change
	Work    Work
	// Ledger is the host's ledger once Work is done.
	Ledger Ledger
	// Blobs opens each content that Work or Ledger names, on both sides, for as
	// long as the host is unchanged.
	Blobs    config.Blobs
	Warnings []string

	// before and after are the host as it is, and as Work leaves it.
	before, after *view
}

// readErr gives the first failure to read through either view.
func (d *Delta) readErr() error { return d.before.host.err }

// UnreconcilableError is returned for a config that no retry can apply: only
// another config helps. What the host's own state prevents is a plain error.
type UnreconcilableError struct {
	// Field is the config's field, path or account at fault.
	Field  string
	Reason string
}

func (e *UnreconcilableError) Error() string { return "cannot apply " + e.Field + ": " + e.Reason }

// differ holds one Diff. It does not work forward from what the host has: it
// takes all that we own off a view of the host, lays the config over what is
// left, and compares. So the result cannot depend on the configs in between.
type differ struct {
	Input
	host          *snapshot
	before, after *view
	// made and joined hold the contents that no config and no file has.
	made   config.MemBlobs
	joined *joinedBlobs
	// owner stands for root: an unprivileged user owns all of a scratch tree.
	owner  Node
	ostree bool

	items map[string]*item
	// order has the items as they were made, which is the same in each run.
	order  []*item
	sheets map[string]*sheet
	// links has the real paths at which the config makes a link or replaces one.
	links map[string]Node
	// parents has the directories that must exist, and keyDirs those of them that
	// are a user's own.
	parents map[string]bool
	keyDirs map[string]Node

	ledger   Ledger
	changes  []policy.Change
	warnings []string
}

// Diff compares what in.To declares with what the host has.
func Diff(in Input) (*Delta, error) {
	if in.To == nil || in.Facts.Tree == nil {
		return nil, errors.New("cannot plan without a config and a tree")
	}
	d := newDiffer(in)
	work, err := d.run()
	// What could not be read counted as missing, so any other error may be its echo.
	if err = cmp.Or(d.host.err, err); err != nil {
		return nil, err
	}
	slices.SortFunc(d.changes, func(a, b policy.Change) int {
		return cmp.Or(strings.Compare(string(a.Kind), string(b.Kind)), strings.Compare(a.Name, b.Name))
	})
	return &Delta{
		Changes: d.changes, Work: work, Ledger: d.ledger, Blobs: d.after.blobs, Warnings: d.warnings,
		before: d.before, after: d.after,
	}, nil
}

func newDiffer(in Input) *differ {
	if in.From == nil {
		in.From = &config.Resolved{}
	}
	size := max(len(in.To.Entries), len(in.Facts.Ledger.Paths))
	d := &differ{
		Input: in, host: newSnapshot(in.Facts.Tree), made: config.MemBlobs{},
		items: make(map[string]*item, size), sheets: map[string]*sheet{},
		parents: map[string]bool{"/": true}, keyDirs: map[string]Node{},
		ledger: Ledger{Sysctls: maps.Clone(in.Facts.Ledger.Sysctls)}, changes: []policy.Change{},
	}
	d.joined = &joinedBlobs{source: config.ChainBlobs(d.made, in.To.Blobs, in.From.Blobs, d.host)}
	blobs := d.joined
	d.before = &view{host: d.host, blobs: blobs}
	d.after = &view{host: d.host, blobs: blobs, nodes: make(map[string]Node, size)}
	d.owner = d.host.stat("/")
	d.ostree = d.host.isDir("/usr/etc") &&
		(d.host.stat("/ostree").Type != Absent || d.host.stat("/run/ostree-booted").Type != Absent)
	return d
}

func (d *differ) run() (Work, error) {
	if err := d.checkFrozen(); err != nil {
		return Work{}, err
	}
	d.lift()
	places, err := d.place()
	if err != nil {
		return Work{}, err
	}
	// As in Ignition, accounts come first: a new home is there before the files in it.
	accounts, err := d.diffAccounts()
	if err != nil {
		return Work{}, err
	}
	if err := d.layEntries(places, accounts); err != nil {
		return Work{}, err
	}
	if err := d.layUnits(); err != nil {
		return Work{}, err
	}
	if err := d.diffKeys(accounts); err != nil {
		return Work{}, err
	}
	if err := d.layParents(); err != nil {
		return Work{}, err
	}
	slices.SortFunc(d.order, func(a, b *item) int { return strings.Compare(a.path, b.path) })
	if err := d.clearDirectories(); err != nil {
		return Work{}, err
	}
	d.diffPaths()
	return Work{Paths: d.pathOps(), Records: d.recordOps(), OS: d.diffOS()}, nil
}

func (d *differ) warn(format string, args ...any) {
	d.warnings = append(d.warnings, fmt.Sprintf(format, args...))
}

// leaves reports whether a change is drift that is to stay.
func (d *differ) leaves(c policy.Change) bool {
	return c.Effect == policy.Repair && !d.Force && d.LeaveDrift != nil && d.LeaveDrift(c)
}

func opOf(was, is bool) policy.Op {
	switch {
	case !was:
		return policy.Add
	case !is:
		return policy.Remove
	}
	return policy.Modify
}

// inertEffect is the effect of an op that writes nothing.
func inertEffect(op policy.Op) policy.Effect {
	if op == policy.Remove {
		return policy.Release
	}
	return policy.Adopt
}

// findSorted gives the element that has a key, or nil.
func findSorted[T any](list []T, key string, keyOf func(*T) string) *T {
	i := sort.Search(len(list), func(i int) bool { return keyOf(&list[i]) >= key })
	if i == len(list) || keyOf(&list[i]) != key {
		return nil
	}
	return &list[i]
}

func findEntry(c *config.Resolved, file string) *config.Entry {
	return findSorted(c.Entries, file, func(e *config.Entry) string { return e.Path })
}

func findUnit(c *config.Resolved, name string) *config.Unit {
	return findSorted(c.Units, name, func(u *config.Unit) string { return u.Name })
}

func findUser(c *config.Resolved, name string) *config.User {
	return findSorted(c.Users, name, func(u *config.User) string { return u.Name })
}

func findGroup(c *config.Resolved, name string) *config.Group {
	return findSorted(c.Groups, name, func(g *config.Group) string { return g.Name })
}
