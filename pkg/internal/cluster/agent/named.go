package agent

import (
	"context"
	"fmt"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
	"github.com/mcagent/mcagent/pkg/internal/daemon"
)

// loadNamed gives a config that the node is asked to plan, with the values that
// an assignment would have now. It keeps no copy.
func (a *Agent) loadNamed(ctx context.Context, name string) (content daemon.Content, err error) {
	a.mu.Lock()
	n := a.watched
	a.mu.Unlock()
	if n == nil {
		if n, err = a.client.Node(ctx, a.NodeName); err != nil {
			return content, err
		}
	}
	object, err := a.fetchObject(ctx, name)
	if err != nil {
		return content, err
	}
	bundle, err := a.client.Bundle(ctx, object)
	if err != nil {
		return content, err
	}
	content.Host, content.DecryptSecret = new(cluster.ValuesOf(n)), a.secretDecrypter()
	if cluster.IsProposal(object) {
		content.DecryptSecret = leaveUnknown
	}
	content.Config, content.Policies, err = bundle.Open()
	return content, err
}

// fetch reads a config that the node is to apply.
func (a *Agent) fetch(ctx context.Context, name string) (cluster.Bundle, error) {
	object, err := a.fetchObject(ctx, name)
	if err != nil {
		return cluster.Bundle{}, err
	}
	if cluster.IsProposal(object) {
		return cluster.Bundle{}, fmt.Errorf("cannot apply %s: it is the proposal of a preview; apply the files that it was made of", name)
	}
	return a.client.Bundle(ctx, object)
}
