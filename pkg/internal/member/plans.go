package member

import (
	"slices"

	"github.com/mcagent/mcagent/pkg/policy"
)

// PlanRequest asks a node what it would do if it were given a config. The node changes
// nothing. It answers for as long as the request stands, and again when its host has changed.
type PlanRequest struct {
	// ID tells the request from the node's others. A new ID has the node plan anew.
	ID string `json:"id"`
	// Config names a render: the pool's target, or the proposal of a preview.
	Config string `json:"config"`
}

// PlanAnswer answers the request with the same ID.
type PlanAnswer struct {
	ID string `json:"id"`
	// From names the config that the node had when it planned.
	From string `json:"from,omitempty"`
	// Busy says why there is no plan yet. Another answer follows.
	Busy string `json:"busy,omitempty"`
	// Error says why the node would not apply the config. It may have a Plan all the same.
	// The cause may pass, so the node plans again from time to time.
	Error string       `json:"error,omitempty"`
	Plan  *PlanSummary `json:"plan,omitempty"`
}

// PlanSummary is as much of a plan as may leave a host: names, but no contents and no digests of any.
type PlanSummary struct {
	Disruption policy.Disruption `json:"disruption"`
	Drains     bool              `json:"drains,omitempty"`
	Reboots    bool              `json:"reboots,omitempty"`
	Changes    Lines             `json:"changes"`
	Actions    Lines             `json:"actions"`
	Warnings   Lines             `json:"warnings,omitzero"`
	// Digest is taken over all lines, those that were left out too. Equal plans have equal digests.
	Digest string `json:"digest"`
}

// Lines is a list that may have been cut short.
type Lines struct {
	Count int `json:"count"`
	// First has as many as fit.
	First []string `json:"first,omitempty"`
}

// PlanRequests returns all that the node is asked to plan.
func (i Instructions) PlanRequests() []PlanRequest { return slices.Concat(i.Plans, i.Previews) }

// Answer returns the node's answer to a request, if it has given one.
func (f Feedback) Answer(id string) (PlanAnswer, bool) {
	if i := slices.IndexFunc(f.Plans, func(a PlanAnswer) bool { return a.ID == id }); i >= 0 {
		return f.Plans[i], true
	}
	return PlanAnswer{}, false
}
