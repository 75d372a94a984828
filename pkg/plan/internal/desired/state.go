// Package desired works out what each path of a host should hold.
//
// It does not work forward from what the host has. It puts back the original of
// all that we own, in a view of the host, and then adds the config to that view.
// So the result cannot depend on the configs that the host had in between.
//
// A caller makes a [State] and calls, in order, RestoreOriginals, PlaceEntries,
// EnsureEntries, EnsureAbsent, EnsureUnitStates and Finish. Between PlaceEntries and Finish it
// may set paths and edit a [SharedFile] itself. Work then gives the writes.
package desired

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/policy"
)

// State is a host, and what one config wants of it.
type State struct {
	model.Input
	Host *hostview.Snapshot
	// Before is the host as it is, and After as it should be.
	Before, After *hostview.View
	// Root is the root directory. Its owner counts as root, since an
	// unprivileged user owns all of a scratch tree.
	Root model.Node
	// Contents holds the contents that no config and no file has.
	Contents config.MemBlobs
	// Paths are in the order they were first needed, and sorted after Finish.
	Paths []*Path
	// PrivateDirs says how to make a missing parent that is a user's own.
	PrivateDirs map[string]model.Node
	// Ledger is what we own once the work is done.
	Ledger   model.Ledger
	Warnings []string
	// Discarded has the saved originals that will never come back, by path.
	Discarded map[string]model.Node
	// Undecrypted names the secrets that count as changed only because their text is not known.
	Undecrypted []string

	byPath map[string]*Path
	shared map[string]*SharedFile
	// places has the real path of each of To's entries.
	places []string
	// absent has the paths of To's absent entries.
	absent []*Path
	// links has the real paths at which the config makes a link or replaces one.
	links map[string]model.Node
	// parents has the directories that are known to exist afterwards.
	parents map[string]bool
	// versionsIn caches the files that package managers have left in a directory.
	versionsIn map[string][]string
	// homes has the real home directories, once they were needed.
	homes  map[string]bool
	joined *joinedBlobs
	ostree bool
}

// New gives a state that wants nothing yet.
func New(in model.Input) *State {
	in.From = cmp.Or(in.From, &config.Resolved{})
	size := max(len(in.To.Entries), len(in.Facts.Ledger.Paths))
	s := &State{
		Input:       in,
		Host:        hostview.NewSnapshot(in.Facts.Tree),
		Contents:    config.MemBlobs{},
		PrivateDirs: map[string]model.Node{},
		Ledger:      model.Ledger{Sysctls: maps.Clone(in.Facts.Ledger.Sysctls), Deletions: maps.Clone(in.Facts.Ledger.Deletions)},
		byPath:      make(map[string]*Path, size),
		shared:      map[string]*SharedFile{},
		Discarded:   map[string]model.Node{},
		versionsIn:  map[string][]string{},
		parents:     map[string]bool{"/": true},
	}
	s.skipReleased()
	s.omitRevokedKeys()
	s.revealSecrets()
	s.joined = &joinedBlobs{source: config.ChainBlobs(s.Contents, s.To.Blobs, s.From.Blobs, s.Host), parts: map[string][]config.Content{}}
	s.Before, s.After = hostview.NewView(s.Host, s.joined, 0), hostview.NewView(s.Host, s.joined, size)
	s.Root = s.Host.Stat("/")
	s.ostree = s.Host.IsDir("/usr/etc") &&
		(s.Host.Stat("/ostree").Type != model.Absent || s.Host.Stat("/run/ostree-booted").Type != model.Absent)
	return s
}

// Warn adds a warning to the plan.
func (s *State) Warn(format string, args ...any) {
	s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...))
}

// LeavesDrift reports whether a change is drift that the caller wants left as it is.
func (s *State) LeavesDrift(c policy.Change) bool {
	return c.Effect == policy.Repair && !s.Force && s.LeaveDrift != nil && s.LeaveDrift(c)
}

// Finish adds the parents that the wanted paths need, and records in the ledger
// which paths are ours.
func (s *State) Finish() error {
	if err := s.checkSharedNotDeleted(); err != nil {
		return err
	}
	if err := s.ensureParents(); err != nil {
		return err
	}
	slices.SortFunc(s.Paths, func(a, b *Path) int { return strings.Compare(a.Real, b.Real) })
	s.markSecrets()
	for _, p := range s.Paths {
		if p.WasOwned && !p.Owned && !p.OldClaim.Vendor {
			p.Want = s.withHostXattrs(p, p.Want)
		}
		if p.Want = withModeInACL(p.Want); p.Owned {
			if s.Ledger.Paths == nil {
				s.Ledger.Paths = make(map[string]model.Claim, len(s.Paths))
			}
			s.Ledger.Paths[p.Real] = p.Claim
		}
	}
	return s.keepNonEmptyDirs()
}

// Leave takes the paths of some changes out of the work, but for a directory
// that something else is to be written into. It sets Left on those that it took out.
func (s *State) Leave(drift []policy.Change) {
	if len(drift) == 0 {
		return
	}
	for _, c := range drift {
		for _, file := range c.Paths {
			s.byPath[file].Left = true
		}
	}
	needed := map[string]bool{}
	need := func(file string) {
		for dir := path.Dir(file); !needed[dir]; dir = path.Dir(dir) {
			needed[dir] = true
		}
	}
	for _, op := range s.recordOps() {
		need(op.Path)
	}
	for _, p := range s.Paths {
		if !p.Claim.Parent && p.Want.Type != model.Absent && s.Writes(p) {
			need(p.Real)
		}
	}
	for _, p := range s.Paths {
		if p.Have.Type != model.Directory && p.Want.Type == model.Directory && (p.Left || p.Claim.Parent) {
			p.Left = !needed[p.Real]
		}
		if p.Left {
			s.Set(p, p.Have)
		}
	}
}

// Work gives the writes that take the host from Before to After.
func (s *State) Work() model.Work {
	work := model.Work{Records: s.recordOps()}
	for i, p := range s.Paths {
		if !s.Writes(p) || p.Undeletable != nil {
			continue
		}
		if ops := s.partOps(p); ops != nil {
			work.Records = append(work.Records, ops...)
			continue
		}
		work.Paths = slices.Grow(work.Paths, len(s.Paths)-i)
		op := model.PathOp{Path: p.Real, Before: p.Have, After: p.Want, Secret: p.Secret}
		op.After.Device, op.After.Inode = 0, 0
		if target := s.oldLinkTarget(p); target != "" {
			op.Before.Type, op.Before.Target = model.Hardlink, target
		}
		work.Paths = append(work.Paths, op)
	}
	return work
}
