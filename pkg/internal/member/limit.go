package member

import "github.com/mcagent/mcagent/pkg/policy"

// ApprovalLimit has a node wait with an update that needs approval and lacks it. The
// pool asks its nodes for their plans first, but a host may change after it has answered.
type ApprovalLimit struct {
	// From is the least disruption that needs approval.
	From policy.Disruption `json:"from"`
	// Approved names the one config that needs none any more.
	Approved string `json:"approved,omitempty"`
	// NewValues is set if the node was given its config again, for labels or vars that
	// had changed. It is the pool's own record: an earlier approval does not cover those.
	NewValues bool `json:"newValues,omitempty"`
}

// Holds reports whether the limit holds back a plan for a config. A nil limit holds nothing back.
func (l *ApprovalLimit) Holds(config string, changes int, disruption policy.Disruption) bool {
	return l != nil && (l.Approved == "" || config != l.Approved) && disruption >= l.From && (changes > 0 || disruption > policy.DisruptionNone)
}

// Unapproved is an update that a node's [ApprovalLimit] holds back.
type Unapproved struct {
	Config     string            `json:"config"`
	Disruption policy.Disruption `json:"disruption"`
}
