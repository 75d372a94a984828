package cluster

import (
	"context"
	"encoding/json"

	"github.com/mcagent/mcagent/pkg/internal/rollout"
)

// Approval is the annotation of a pool that holds a [rollout.Approval], as JSON.
const Approval = own + "approval"

// Approval returns the pool's approval. One that cannot be read approves nothing.
func (p *Pool) Approval() (a rollout.Approval) {
	if json.Unmarshal([]byte(p.Annotations[Approval]), &a) != nil {
		return rollout.Approval{}
	}
	return a
}

// SetApproval stores an approval, or with nil drops it, unless the pool has changed since it was read. It updates p.
func (c *Client) SetApproval(ctx context.Context, p *Pool, a *rollout.Approval) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion"`
			Annotations     map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion, patch.Metadata.Annotations = p.ResourceVersion, map[string]*string{Approval: nil}
	if a != nil {
		patch.Metadata.Annotations[Approval] = new(string(toJSON(a)))
	}
	patched, err := c.PatchPool(ctx, p.Name, toJSON(patch))
	if err == nil {
		p.ResourceVersion, p.Annotations = patched.GetResourceVersion(), patched.GetAnnotations()
	}
	return err
}
