package plan

import (
	"io"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/policy"
)

// Facts is what the planner knows of a host.
type Facts struct {
	Tree Tree
	// Ledger says what we own, and what was there first.
	Ledger Ledger
	// Units answers for the host's systemd. It is nil for an offline tree, whose
	// plan is made as if each installed unit were running.
	Units Units
	// Imagined marks a host that is only a config, of which the worst is assumed.
	Imagined bool
	// IgnoreOwners is set when owners cannot be changed. They are then not compared.
	IgnoreOwners bool
	// First is set when no config has been applied yet.
	First bool
	// AuditLocked reports whether the kernel's audit rules are immutable. Nil
	// means that it is not known.
	AuditLocked func() bool
	Boot        BootFacts
	// Owed and OwedUndo are the actions, and the way back, of an unfinished
	// update that this plan takes over.
	Owed, OwedUndo []Action
}

// Tree is a read-only snapshot of a host's files: asked twice, it answers the
// same. Paths are absolute, and no link in them is followed, so callers resolve
// links themselves. On a live host it includes /proc and /sys.
type Tree interface {
	// Stat gives a Node of type Absent for a path that is not there. It leaves
	// out a file's digest and the extended attributes, which Inspect adds.
	Stat(path string) (Node, error)
	Inspect(path string) (Node, error)
	// List gives the sorted names in a directory, and none if there is no directory.
	List(dir string) ([]string, error)
	Open(path string) (io.ReadCloser, error)
}

// Units is a read-only snapshot of a running systemd.
type Units interface {
	// Active lists the units that are active or becoming so, sorted.
	Active() ([]string, error)
}

// BootFacts is what the planner knows of how a host boots.
type BootFacts struct {
	// Backend names what changes kernel arguments and images; empty if nothing can.
	Backend string
	// Cmdline is the running kernel's command line; nil if it is not known.
	Cmdline []string
	// OwnArguments are the kernel arguments that the host has apart from its config.
	OwnArguments []string
	// Images are the names of the booted image, as config.OS.PinnedImage or else
	// Image would give them.
	Images []string
	// Updaters names the other programs that are set up to update the image.
	Updaters []string
}

// Input is all that a plan depends on.
type Input struct {
	// From is the config that the host has; nil if it has none. Its Blobs also
	// holds the originals that the ledger names.
	From *config.Resolved
	To   *config.Resolved
	// Policy may be nil for Diff.
	Policy *policy.Policy
	Facts  Facts
	// LeaveDrift, if set, picks the changes of effect Repair to leave out.
	LeaveDrift func(policy.Change) bool
	// Force rewrites all that To declares, and reboots.
	Force bool
}
