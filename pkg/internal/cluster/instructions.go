package cluster

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/mcagent/mcagent/pkg/internal/member"
)

// The annotations that carry the messages of package member, as JSON.
const (
	Instructions = own + "instructions"
	Feedback     = own + "feedback"
)

// SetInstructions gives the node its instructions.
func (c *Change) SetInstructions(i member.Instructions) *Change {
	return c.Set(Instructions, string(member.Encode(i)))
}

// InstructionsOf reads the instructions that a node was given.
func InstructionsOf(n *corev1.Node) (member.Instructions, error) {
	i, err := member.Decode[member.Instructions]([]byte(n.Annotations[Instructions]))
	if err != nil {
		return member.Instructions{}, fmt.Errorf("cannot read the node's annotation %s; remove it: %w", Instructions, err)
	}
	return i, nil
}

// FeedbackOf reads what a node's agent has told its pool. What cannot be read counts as no answer.
func FeedbackOf(n *corev1.Node) member.Feedback {
	f, err := member.Decode[member.Feedback]([]byte(n.Annotations[Feedback]))
	if err != nil {
		return member.Feedback{}
	}
	return f
}
