package store

import (
	"encoding/json"

	"github.com/mcagent/mcagent/pkg/plan"
)

// Leftovers are what a rollback had not restored when a newer update took it over.
// Each later update first tries to restore them. Whole paths are not among them, since
// a ledger can claim those: see Generation.Unrestored.
type Leftovers struct {
	// Records are the failed update's edits of shared files, in its own direction.
	Records []plan.RecordOp `json:"records,omitempty"`
	// SideEffects name the paths that its commands have changed.
	SideEffects []string `json:"sideEffects,omitempty"`
	// Boot has the backend's records to revert, oldest first.
	Boot []json.RawMessage `json:"boot,omitempty"`
	// FailedBoot is the ID of a boot that runs what the failed update set up.
	FailedBoot string `json:"failedBoot,omitempty"`
}

// Files lists the paths that are left.
func (l Leftovers) Files() (paths []string) {
	for _, op := range l.Records {
		paths = append(paths, op.Path)
	}
	return append(paths, l.SideEffects...)
}

// Empty reports whether nothing is left to restore.
func (l Leftovers) Empty() bool { return len(l.Files())+len(l.Boot) == 0 }
