package rollout

// Wait is what holds a rollout up. It is zero for a rollout that is complete.
type Wait struct {
	Cause Cause
	// Node is empty if the cause is not one node.
	Node string
	// Detail says more, if there is more to say.
	Detail string
}

// Cause is a reason to wait. Its values appear in a pool's conditions and in a fleet's status.
type Cause string

// The reasons to wait.
const (
	NoTarget      Cause = "NoTarget"
	PoolPaused    Cause = "PoolPaused"
	NodeFailed    Cause = "NodeFailed"
	NodeUnhealthy Cause = "NodeUnhealthy"
	// NodeWaits is for a node whose own update waits, as for a blocker or a drain.
	NodeWaits       Cause = "NodeWaits"
	NodeUpdating    Cause = "NodeUpdating"
	NodeDown        Cause = "NodeDown"
	NodeCordoned    Cause = "NodeCordoned"
	NodePaused      Cause = "NodePaused"
	AwaitsApproval  Cause = "AwaitsApproval"
	AwaitsPlans     Cause = "AwaitsPlans"
	NodeOnHold      Cause = "NodeOnHold"
	NodeRebooting   Cause = "NodeRebooting"
	RebootHeld      Cause = "RebootHeld"
	Soaking         Cause = "Soaking"
	ControlPlane    Cause = "ControlPlaneBusy"
	WindowClosed    Cause = "WindowClosed"
	NoCommonWindow  Cause = "NoCommonWindow"
	KeysNotRemoved  Cause = "KeysNotRemoved"
	KeysWouldReturn Cause = "KeysWouldReturn"
)

var causeTexts = map[Cause]string{
	"":              "the rollout is complete",
	NoTarget:        "the pool has no rendered config",
	PoolPaused:      "the pool is paused",
	NodeFailed:      "failed, which halts the rollout",
	NodeUnhealthy:   "is unhealthy on the new config, which halts the rollout",
	NodeUpdating:    "is updating",
	NodeDown:        "is not ready, and takes a slot",
	NodeCordoned:    "is cordoned, and takes a slot",
	NodePaused:      "is paused, or only observes",
	Soaking:         "the canaries are soaking",
	ControlPlane:    "a control-plane node of another pool is unavailable",
	AwaitsApproval:  "the render waits for approval",
	AwaitsPlans:     "the nodes are asked for their plans, to see whether the render needs approval",
	NodeOnHold:      "is held by a local change, and takes a slot",
	WindowClosed:    "waits for a maintenance window",
	NoCommonWindow:  "cannot drain or reboot: its own windows and the pool's are never open together",
	KeysWouldReturn: "is not rolled back, since an agent of an earlier release would bring a revoked SSH key back",
	KeysNotRemoved:  "a revoked SSH key is not yet off every node",
	NodeRebooting:   "is rebooting",
	RebootHeld:      "cannot begin its reboot now",
}

// String returns a sentence without its full stop.
func (w Wait) String() string {
	text, known := causeTexts[w.Cause]
	if !known {
		text = "waits: " + string(w.Cause) // A newer server may know more causes.
	}
	if w.Node != "" {
		return "node " + w.Node + " " + text
	}
	return text
}

// Blocker describes the wait of a pool, with the command that would end it.
func (w Wait) Blocker(pool string) Blocker {
	b := Blocker{Pool: pool, Node: w.Node, Summary: w.String(), Cause: w.Detail}
	switch w.Cause {
	case NodeFailed:
		b.Failed, b.Next = true, "mcagent retry --node "+w.Node
	case NodeUnhealthy:
		b.Failed, b.Next = true, "get it working on the node; the soak then begins anew. To follow that: mcagent status"
	case NodeOnHold:
		b.Next = "mcagent retry --node " + w.Node
	case NodeDown:
		b.Next = "mcagent skip --node " + w.Node
	case NodePaused:
		b.Next = "mcagent unpause --node " + w.Node
	case RebootHeld:
		b.Next = "wait, or call it off: mcagent reboot --cancel --node " + w.Node
	case KeysWouldReturn:
		b.Next = "upgrade its agent, or revert the source, or go on without the node: mcagent skip --node " + w.Node
	case PoolPaused:
		b.Next = "mcagent unpause --pool " + pool
	}
	return b
}
