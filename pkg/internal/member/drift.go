package member

import (
	"encoding/json"

	"github.com/mcagent/mcagent/pkg/policy"
)

// DriftRequests are an operator's requests about a node's drift. Each is a number that rises with each request.
type DriftRequests struct {
	// Verify asks the node to compare itself with its config.
	Verify uint64 `json:"verify,omitempty"`
	// Repair asks it to undo all its drift. The pool takes the request back once it has ended.
	Repair uint64 `json:"repair,omitempty"`
	// RepairHasSlot lets that repair drain or reboot the node.
	RepairHasSlot bool `json:"repairHasSlot,omitempty"`
}

// Drift answers a request to verify.
type Drift struct {
	Request    uint64 `json:"request"`
	Generation uint64 `json:"generation,omitempty"`
	// Changes has the first differences, and Omitted counts the rest.
	Changes []policy.Change `json:"changes,omitempty"`
	Omitted int             `json:"omitted,omitempty"`
	// Error says why the node could not compare.
	Error string `json:"error,omitempty"`
}

// maxDriftBytes bounds the changes of one answer, which stays in an annotation of a Node.
const maxDriftBytes = 16 << 10

// SetChanges takes as many of the changes as fit in an answer.
func (d *Drift) SetChanges(changes []policy.Change) {
	fit, size := 0, 0
	for _, c := range changes {
		data, _ := json.Marshal(c) // Text always marshals.
		if size += len(data); size > maxDriftBytes {
			break
		}
		fit++
	}
	d.Changes, d.Omitted = changes[:fit], len(changes)-fit
}

// Repair says how far a node is with the last request to repair.
type Repair struct {
	Request uint64 `json:"request"`
	// NeedsSlot is set while what is left would drain or reboot the node.
	NeedsSlot bool `json:"needsSlot,omitempty"`
	Ended     bool `json:"ended,omitempty"`
	// Error says why a repair has ended with drift left.
	Error string `json:"error,omitempty"`
}
