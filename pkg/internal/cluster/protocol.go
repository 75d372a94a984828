// Package cluster holds what the agent, the controller and the operator's commands
// agree on: the objects of a cluster, and the annotations through which they talk.
// Kubernetes keeps all of their shared state.
package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcagent/mcagent/pkg/internal/rollout"
	"github.com/mcagent/mcagent/pkg/plan"
)

const (
	openshift = "machineconfiguration.openshift.io/"
	own       = "mcagent.io/"
)

// The annotations that tell a node what to do.
const (
	DesiredConfig = openshift + "desiredConfig"
	// Assignment is "GENERATION/CONFIG". It names the config, so that a
	// desiredConfig that was set by hand is known to have no generation yet.
	Assignment = own + "assignment"
	AssignedAt = own + "assignedAt"
	// Retry holds the generation of the last retry, and RetryWanted asks the
	// controller for one.
	Retry       = own + "retry"
	RetryWanted = own + "retryWanted"
	Paused      = own + "paused"
	Skipped     = own + "skipped"
	// IgnoreWindow lets the node disrupt outside its maintenance windows.
	IgnoreWindow = own + "ignoreWindow"
	// Preview is the config that a node which only observes is to plan for.
	Preview = own + "preview"
	// Release asks the agent to give up its host.
	Release = own + "release"
)

// The annotations in which an agent reports.
const (
	CurrentConfig    = openshift + "currentConfig"
	State            = openshift + "state"
	Reason           = openshift + "reason"
	PostConfigAction = openshift + "post-config-action"
	// ObservedGeneration is the generation that State speaks of.
	ObservedGeneration = own + "observedGeneration"
	// Phase is the phase that the update is in, or failed in.
	Phase = own + "phase"
	// Observing marks an agent that plans but never acts. It is given no config.
	Observing = own + "observing"
	// Cordoned marks a cordon as ours to lift.
	Cordoned = own + "cordoned"
)

// Annotations that only OpenShift's operator writes.
const (
	Topology     = openshift + "controlPlaneTopology"
	DesiredDrain = openshift + "desiredDrain"
)

// The values of State.
const (
	Done           = "Done"
	Working        = "Working"
	Degraded       = "Degraded"
	Unreconcilable = "Unreconcilable"
)

// The values of Release: two requests, and the agent's answer.
const (
	ReleaseKeep    = "keep"
	ReleaseRestore = "restore"
	ReleaseDone    = "done"
)

const (
	// StartupTaint keeps work off a new node until it is configured.
	StartupTaint = own + "unconfigured"
	// AutoscalerStartupTaint means the same. By its prefix, cluster-autoscaler knows that it will be lifted.
	AutoscalerStartupTaint = "startup-taint.cluster-autoscaler.kubernetes.io/mcagent"
	// NodeCondition is true while a node has its desired config. Otherwise its
	// reason and message say what the agent is doing or waiting for.
	NodeCondition corev1.NodeConditionType = "MachineConfigUpdated"
)

// The reasons of NodeCondition, besides a phase and a failed state.
const (
	NodeDone        = "Done"
	NodeRefused     = "Refused"
	NodeObserveOnly = "ObserveOnly"
	NodeHeld        = "Held"
	NodeWaiting     = "Waiting"
	NodeRebooting   = "Rebooting"
	NodeRollingBack = "RollingBack"
)

// IsOurs reports whether an annotation is one that mcagent writes.
func IsOurs(annotation string) bool {
	return strings.HasPrefix(annotation, own) ||
		slices.Contains([]string{DesiredConfig, CurrentConfig, State, Reason, PostConfigAction}, annotation)
}

// OpenShiftManages reports whether OpenShift's own daemon has marked the node.
func OpenShiftManages(n *corev1.Node) bool { return n.Annotations[DesiredDrain] != "" }

// Generation returns the generation of the node's desired config, or 0 if it has none.
func Generation(n *corev1.Node) uint64 {
	generation, config := assignment(n)
	if config != n.Annotations[DesiredConfig] {
		return 0
	}
	return generation
}

// NextGeneration is above each generation that the node was given or has seen.
func NextGeneration(n *corev1.Node) uint64 {
	generation, _ := assignment(n)
	return max(generation, parseGeneration(n.Annotations[ObservedGeneration])) + 1
}

// FormatAssignment gives a value of the Assignment annotation.
func FormatAssignment(generation uint64, config string) string {
	return fmt.Sprintf("%d/%s", generation, config)
}

func assignment(n *corev1.Node) (generation uint64, config string) {
	digits, config, _ := strings.Cut(n.Annotations[Assignment], "/")
	return parseGeneration(digits), config
}

func parseGeneration(s string) uint64 {
	n, err := strconv.ParseUint(s, 10, 63)
	if err != nil {
		return 0
	}
	return n
}

// Assign is the change that gives n a config, unless n has changed since it was read.
func Assign(n *corev1.Node, config string, now time.Time) *Change {
	return ChangeIfSame(n).
		Set(DesiredConfig, config).
		Set(Assignment, FormatAssignment(NextGeneration(n), config)).
		Set(AssignedAt, now.UTC().Format(time.RFC3339Nano)).
		Set(RetryWanted, "").
		Set(Preview, "")
}

// AssignRetry is the change that makes n try its desired config again at once.
func AssignRetry(n *corev1.Node, now time.Time) *Change {
	return Assign(n, n.Annotations[DesiredConfig], now).Set(Retry, strconv.FormatUint(NextGeneration(n), 10))
}

// Condition returns one of the node's conditions, or a zero one.
func Condition(n *corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	for _, c := range n.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.NodeCondition{}
}

// NotReadyReason says why the node can run no new pod, or is empty. As in OpenShift, a
// full disk or a missing network counts, though the kubelet is ready.
func NotReadyReason(n *corev1.Node) string {
	if c := Condition(n, corev1.NodeReady); c.Status != corev1.ConditionTrue {
		return cmp.Or(c.Message, "its kubelet has not reported that it is ready")
	}
	for _, kind := range []corev1.NodeConditionType{corev1.NodeDiskPressure, corev1.NodeNetworkUnavailable} {
		if c := Condition(n, kind); c.Status == corev1.ConditionTrue {
			return cmp.Or(c.Message, "it has the condition "+string(kind))
		}
	}
	return ""
}

// IsJoining reports whether the node has the startup taint.
func IsJoining(n *corev1.Node) bool { return slices.ContainsFunc(n.Spec.Taints, isStartupTaint) }

func isStartupTaint(t corev1.Taint) bool {
	return t.Key == StartupTaint || t.Key == AutoscalerStartupTaint
}

func assignedAt(n *corev1.Node) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, n.Annotations[AssignedAt]) // a bad one reads as never
	return t
}

// ControlsOf reads the flags that operators have set on a node.
func ControlsOf(n *corev1.Node) rollout.Controls {
	a := n.Annotations
	return rollout.Controls{Paused: a[Paused] != "", Skipped: a[Skipped] != "", RetryWanted: a[RetryWanted] != ""}
}

// RolloutNode reads a node's part in a rollout.
func RolloutNode(n *corev1.Node) rollout.Node {
	a := n.Annotations
	zone, controlPlane := rollout.Topology(n.Labels)
	s := rollout.Node{
		Name:          n.Name,
		Zone:          zone,
		Created:       n.CreationTimestamp.Time,
		ControlPlane:  controlPlane,
		Current:       a[CurrentConfig],
		Desired:       a[DesiredConfig],
		Values:        ValuesOf(n),
		Generation:    Generation(n),
		NotBegun:      a[State] == Working && a[Phase] == string(plan.PhaseWait),
		IgnoresWindow: a[IgnoreWindow] != "",
		ValuesChanged: valuesChanged(n),
		Working:       a[State] == Working || parseGeneration(a[ObservedGeneration]) < Generation(n),
		// The reason stays through later attempts, until one succeeds.
		Failed:    a[State] == Degraded || a[State] == Unreconcilable || a[Reason] != "",
		DoneAt:    Condition(n, NodeCondition).LastTransitionTime.Time,
		Down:      NotReadyReason(n) != "",
		DownSince: Condition(n, corev1.NodeReady).LastTransitionTime.Time,
		Cordoned:  n.Spec.Unschedulable,
		Joining:   IsJoining(n),
		Controls:  ControlsOf(n),
		Feedback:  FeedbackOf(n),
		OnHold:    Condition(n, NodeCondition).Reason == NodeHeld,
	}
	s.Instructions, _ = InstructionsOf(n) // The agent reports bad ones.
	s.Paused = s.Paused || a[Observing] != ""
	if a[Retry] != "" && parseGeneration(a[Retry]) == Generation(n) {
		s.RetriedAt = assignedAt(n)
	}
	return s
}

// AssumeWorking returns a copy of n in the state Working, for an assignment whose outcome is not known.
func AssumeWorking(n *corev1.Node) *corev1.Node {
	n = n.DeepCopy()
	metav1.SetMetaDataAnnotation(&n.ObjectMeta, State, Working)
	return n
}
