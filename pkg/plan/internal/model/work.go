package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
)

// NodeType is the type of the thing at a path.
type NodeType string

// The types of node.
const (
	Absent    NodeType = ""
	File      NodeType = "file"
	Directory NodeType = "directory"
	Symlink   NodeType = "symlink"
	// Hardlink is only ever wanted, never found: a tree reports it as a File.
	Hardlink NodeType = "hardlink"
	// Special is a device, socket or pipe. It cannot be saved, so it is never replaced.
	Special NodeType = "special"
)

// Describe names the type for an error, such as "a directory".
func (t NodeType) Describe() string {
	return map[NodeType]string{
		Absent:    "missing",
		File:      "a regular file",
		Directory: "a directory",
		Symlink:   "a symbolic link",
		Hardlink:  "a hard link",
		Special:   "a device, socket or pipe",
	}[t]
}

// Node is the whole state of one path.
type Node struct {
	Type    NodeType       `json:"type,omitempty"`
	Content config.Content `json:"content,omitzero"`
	// Target is a symbolic link's text, or the real path that a hard link shares.
	Target string `json:"target,omitempty"`
	// Mode has the Unix bits, 07777 at most.
	Mode   uint32            `json:"mode,omitempty"`
	UID    int               `json:"uid,omitempty"`
	GID    int               `json:"gid,omitempty"`
	Xattrs map[string][]byte `json:"xattrs,omitempty"`
	// Device and Inode show which paths are one file. Only a Tree sets them.
	Device uint64 `json:"-"`
	Inode  uint64 `json:"-"`
	// MountPoint is set by Tree.Inspect for a directory on which something is mounted.
	MountPoint bool `json:"-"`
}

// Work is what a plan writes. Swapping each Before and After gives the way back.
// It holds password hashes, so it is for private storage alone.
type Work struct {
	// Paths is sorted by path. It includes the parents to make or remove.
	Paths   []PathOp   `json:"paths,omitempty"`
	Records []RecordOp `json:"records,omitempty"`
	OS      *OSChange  `json:"os,omitempty"`
	// Packages change before the paths do.
	Packages []PackageOp `json:"packages,omitempty"`
}

// PathOp takes one path from what the host has, as Tree.Inspect gave it, to
// what it should have. A directory that should be absent stays if it is not empty.
type PathOp struct {
	// Path is real: none of its parents is a link, before or after.
	Path   string `json:"path"`
	Before Node   `json:"before,omitzero"`
	After  Node   `json:"after,omitzero"`
	// Joined is set by [Work.Then] to what either of two ops changes of a directory.
	Joined Access `json:"joined,omitzero"`
	// Secret says that a side holds a secret, so neither may be shown or copied in clear.
	Secret bool `json:"secret,omitempty"`
}

// KeepsDirectory reports whether the op only changes a directory's mode or owner.
func (op PathOp) KeepsDirectory() bool {
	return op.Before.Type == Directory && op.After.Type == Directory
}

// Sets gives what such an op changes. All else about the directory is not ours.
func (op PathOp) Sets() Access {
	return op.Joined.or(Access{op.Before.Mode != op.After.Mode, op.Before.UID != op.After.UID, op.Before.GID != op.After.GID})
}

// OSChange is a change of kernel arguments, image, kernel or extensions.
type OSChange struct {
	From config.OS `json:"from,omitzero"`
	To   config.OS `json:"to,omitzero"`
}

// Empty reports whether there is nothing to write.
func (w Work) Empty() bool {
	return len(w.Paths) == 0 && len(w.Records) == 0 && len(w.Packages) == 0 && w.OS == nil
}

// PathOp gives the op that replaces a path, or nil.
func (w Work) PathOp(file string) *PathOp {
	return findSorted(w.Paths, file, func(op *PathOp) string { return op.Path })
}

// Reverse gives the work that undoes w.
func (w Work) Reverse() Work {
	back := Work{Paths: slices.Clone(w.Paths), Records: slices.Clone(w.Records), Packages: reversePackages(w.Packages)}
	for i, op := range w.Paths {
		back.Paths[i].Before, back.Paths[i].After = op.After, op.Before
	}
	for i, op := range w.Records {
		back.Records[len(w.Records)-1-i] = op.reverse()
	}
	// Only the ops of one file change places.
	slices.SortStableFunc(back.Records, func(a, b RecordOp) int { return strings.Compare(a.Path, b.Path) })
	if w.OS != nil {
		back.OS = &OSChange{From: w.OS.To, To: w.OS.From}
	}
	return back
}

// Then gives one work that has w's Before and next's After. An op that ends
// where it began is kept, since the host may be anywhere on the way.
func (w Work) Then(next Work) Work {
	both := Work{OS: w.OS, Packages: joinPackages(w.Packages, next.Packages)}
	both.Paths = joinByKey(w.Paths, next.Paths, func(op PathOp) string { return op.Path }, func(a, b PathOp) PathOp {
		if a.KeepsDirectory() && b.KeepsDirectory() {
			b.Joined, b.Before = a.Sets().or(b.Sets()), a.Sets().Copy(b.Before, a.Before)
			return b
		}
		b.Before, b.Secret = a.Before, a.Secret || b.Secret
		return b
	})
	slices.SortFunc(both.Paths, func(a, b PathOp) int { return strings.Compare(a.Path, b.Path) })
	var first, second []RecordOp
	for _, op := range w.Records {
		switch whole := next.PathOp(op.Path); {
		case whole == nil:
		case op.Order > 0:
			continue // The two PathOps, joined, cover it.
		case op.Before.Type == Absent:
			both.PathOp(op.Path).Before = Node{}
			continue
		default:
			op.Order = -1
		}
		first = append(first, op)
	}
	for _, op := range next.Records {
		if w.PathOp(op.Path) != nil {
			op.Order = 1
		}
		second = append(second, op)
	}
	both.Records = joinByKey(first, second, func(op RecordOp) string { return fmt.Sprint(op.Order, op.Format, " ", op.Path) }, RecordOp.then)
	if next.OS != nil {
		both.OS = &OSChange{From: next.OS.From, To: next.OS.To}
		if w.OS != nil {
			both.OS.From = w.OS.From
		}
	}
	return both
}

// joinByKey appends second to first, and joins the elements that have one key.
func joinByKey[T any](first, second []T, key func(T) string, join func(a, b T) T) []T {
	all := slices.Clone(first)
	at := make(map[string]int, len(first))
	for i, element := range first {
		at[key(element)] = i
	}
	for _, element := range second {
		if i, ok := at[key(element)]; ok {
			all[i] = join(all[i], element)
		} else {
			all = append(all, element)
		}
	}
	return all
}
