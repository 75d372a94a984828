package cluster

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mcagent/mcagent/pkg/internal/member"
	"github.com/mcagent/mcagent/pkg/internal/rollout"
	"github.com/mcagent/mcagent/pkg/internal/rollout/preview"
)

// A proposal is a MachineConfig that some nodes are to plan, for a preview. It is named like a
// render, so that no pool of any release takes it for a fragment. It lacks PoolLabel, so that
// it is in no pool's history, and an agent refuses it as its desired config.
const (
	// ProposalLabel marks a proposal, and has the ID of its preview.
	ProposalLabel = own + "proposal"
	// proposalNodes lists its nodes, with commas.
	proposalNodes = own + "nodes"
	// proposalLifetime is how long after its creation the controller deletes it.
	proposalLifetime = own + "lifetime"
	// nodesPerProposal keeps the list of nodes within the 256 KiB that annotations may have.
	nodesPerProposal = 1000
)

// IsProposal reports whether a MachineConfig is one.
func IsProposal(c *unstructured.Unstructured) bool {
	return c.GetLabels()[ProposalLabel] != "" && IsRender(c)
}

// NewProposals returns the objects that have nodes plan a render.
func NewProposals(id string, render *Render, nodes []string, lifetime time.Duration) (proposals []*unstructured.Unstructured) {
	for some := range slices.Chunk(nodes, nodesPerProposal) {
		p, list := render.Object.DeepCopy(), strings.Join(some, ",")
		p.SetName(rollout.RenderName("preview-"+id, []byte(list)))
		p.SetLabels(map[string]string{ProposalLabel: id})
		p.SetAnnotations(map[string]string{proposalNodes: list, proposalLifetime: lifetime.String()})
		proposals = append(proposals, p)
	}
	return proposals
}

// Previews is what the proposals of a cluster ask for at one moment.
type Previews struct {
	// Requests is by node. Those of a later preview wait while a node has too many.
	Requests map[string][]member.PlanRequest
	// Expired has the proposals that their commands have left behind.
	Expired []*unstructured.Unstructured
	// NextExpiry is zero if there is no other proposal.
	NextExpiry time.Time
}

// Previews reads the proposals.
func (o *Objects) Previews(now time.Time) Previews {
	proposals := slices.DeleteFunc(slices.Clone(o.Configs), func(c *unstructured.Unstructured) bool {
		return !IsProposal(c) || c.GetDeletionTimestamp() != nil
	})
	slices.SortFunc(proposals, func(a, b *unstructured.Unstructured) int {
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), byName(a, b))
	})
	all := Previews{Requests: map[string][]member.PlanRequest{}}
	for _, p := range proposals {
		lifetime, _ := time.ParseDuration(p.GetAnnotations()[proposalLifetime]) // A bad one has ended.
		expiry := p.GetCreationTimestamp().Add(lifetime)
		if !now.Before(expiry) {
			all.Expired = append(all.Expired, p)
			continue
		}
		all.NextExpiry = rollout.Earlier(all.NextExpiry, expiry)
		for node := range strings.SplitSeq(p.GetAnnotations()[proposalNodes], ",") {
			if len(all.Requests[node]) < preview.MaxAtOnce {
				all.Requests[node] = append(all.Requests[node], member.PlanRequest{ID: p.GetLabels()[ProposalLabel], Config: p.GetName()})
			}
		}
	}
	return all
}
