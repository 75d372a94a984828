package policy

import "github.com/mcagent/mcagent/pkg/internal/document"

// ParseActions reads a list of actions that stands outside a policy, as a file's notify does.
func ParseActions(n *document.Node) ([]Step, error) {
	d := &decoder{source: n.Source().File}
	steps := d.steps(n, d.step)
	return steps, d.err
}
