package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/mcagent/mcagent/pkg/internal/daemon"
	"github.com/mcagent/mcagent/pkg/internal/display"
	"github.com/mcagent/mcagent/pkg/internal/kube"
	"github.com/mcagent/mcagent/pkg/internal/update"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

// told is what the Node is to show.
type told struct {
	daemon.Report
	// detail says what holds the drain up.
	detail string
	// phase is the last that this process began, and refusal why it may not act.
	phase, refusal string
}

// Report implements daemon.Mode's.
func (a *Agent) Report(ctx context.Context, r daemon.Report) error {
	a.reporting.Lock()
	defer a.reporting.Unlock()
	if r.Force != "" && r.Force == a.marks().force {
		path, err := a.engine.Host().Path(ForceFile)
		if err == nil {
			err = os.Remove(path)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot delete the force file: %w", err)
		}
	}
	if r.Drifted > a.told.Drifted {
		a.say(corev1.EventTypeWarning, "ConfigDriftDetected", drifted(r))
	}
	a.told.Report = r
	return a.tellLocked(ctx)
}

// detail adds to the report what only the drain knows.
func (a *Agent) detail(ctx context.Context, text string) {
	a.reporting.Lock()
	defer a.reporting.Unlock()
	if a.told.detail == text {
		return
	}
	a.told.detail = text
	if err := a.tellLocked(ctx); err != nil && ctx.Err() == nil {
		klog.ErrorS(err, "Cannot say what the drain waits for")
	}
}

func (a *Agent) tellLocked(ctx context.Context) error {
	t := a.told
	a.mu.Lock()
	t.phase = a.phase
	a.mu.Unlock()
	var before corev1.NodeCondition
	n, err := a.client.Edit(ctx, a.NodeName, func(n *corev1.Node) *kube.Change {
		before, t.refusal = kube.Condition(n, kube.NodeCondition), a.marks().refusal(n)
		return t.change(n, time.Now())
	})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	switch c := kube.Condition(n, kube.NodeCondition); {
	case c.Reason == before.Reason && c.Message == before.Message:
	case c.Reason == kube.NodeDone:
		if !c.LastTransitionTime.Equal(&before.LastTransitionTime) {
			a.say(corev1.EventTypeNormal, "NodeDone", c.Message)
		}
	case c.Reason == kube.Degraded || c.Reason == kube.Unreconcilable:
		a.say(corev1.EventTypeWarning, "FailedToReconcile", c.Message)
	case c.Reason == kube.NodeRefused:
		a.say(corev1.EventTypeWarning, c.Reason, c.Message)
	case t.Waiting != "" || t.detail != "":
		a.say(corev1.EventTypeNormal, "Waiting", c.Message)
	}
	return nil
}

// change gives the write that makes n show t, or nil if there is none to make.
func (t told) change(n *corev1.Node, now time.Time) *kube.Change {
	a := n.Annotations
	want := map[string]string{}
	reason, message := t.describe()
	switch release := a[kube.Release]; {
	case release == kube.ReleaseDone:
		return nil
	case release != "" && t.Released:
		return kube.ChangeIfSame(n).Set(kube.Release, kube.ReleaseDone).RemoveCondition()
	case t.refusal != "":
		// The annotations are the other daemon's.
		reason, message = kube.NodeRefused, t.refusal
	case t.ObserveOnly && t.Target.Generation == 0:
		want[kube.Observing] = "true"
	case a[kube.ObservedGeneration] == "":
		// The node was never given a config, and must not change for our being here.
		if a[kube.Observing] == "" && kube.Condition(n, kube.NodeCondition).Type == "" {
			return nil
		}
		return kube.ChangeIfSame(n).Set(kube.Observing, "").RemoveCondition()
	case t.Target.Generation == 0 && a[kube.DesiredConfig] != "" && release == "":
		// The daemon has not taken the assignment up yet, so its state is about something else.
		if a[kube.Observing] == "" {
			return nil
		}
		return kube.ChangeIfSame(n).Set(kube.Observing, "")
	default:
		want = t.annotations(a)
	}

	old := kube.Condition(n, kube.NodeCondition)
	c := corev1.NodeCondition{
		Status: corev1.ConditionFalse, Reason: reason, Message: display.Shorten(message),
		LastHeartbeatTime: metav1.NewTime(now), LastTransitionTime: old.LastTransitionTime,
	}
	if reason == kube.NodeDone {
		c.Status = corev1.ConditionTrue
	}
	// A soak counts from here, also for an update that was too quick to be seen at work.
	if current, ok := want[kube.CurrentConfig]; c.Status != old.Status || ok && current != a[kube.CurrentConfig] {
		c.LastTransitionTime = metav1.NewTime(now)
	}
	change, differs := kube.ChangeIfSame(n).SetCondition(c), c.Reason != old.Reason || c.Message != old.Message
	for key, value := range want {
		if a[key] != value {
			change, differs = change.Set(key, value), true
		}
	}
	if !differs {
		return nil
	}
	return change
}

// annotations gives the agent's answers. An empty value is one to remove.
func (t told) annotations(have map[string]string) map[string]string {
	observed, _ := strconv.ParseUint(have[kube.ObservedGeneration], 10, 63) // a bad one reads as none
	want := map[string]string{
		kube.State:              string(t.State),
		kube.Reason:             display.Shorten(t.Error),
		kube.CurrentConfig:      "",
		kube.ObservedGeneration: strconv.FormatUint(max(observed, t.Target.Generation, t.Current.Generation), 10),
		kube.PostConfigAction:   "",
		kube.Observing:          "",
		kube.Phase:              "",
	}
	if t.Current.Generation != 0 {
		want[kube.CurrentConfig] = t.Current.Name
	}
	if t.Rebooting {
		want[kube.PostConfigAction] = kube.NodeRebooting
	}
	if t.ObserveOnly {
		want[kube.Observing] = "true"
	}
	if t.Phase != "" && !t.Reverting {
		want[kube.Phase] = t.Phase
	} else if t.Reverting || t.Error != "" {
		want[kube.Phase] = cmp.Or(t.phase, have[kube.Phase], string(plan.PhasePrepare))
	}
	return want
}

// describe says what the agent is doing or waiting for.
func (t told) describe() (reason, message string) {
	with := func(text, more string) string {
		if more == "" {
			return text
		}
		return text + ": " + more
	}
	waiting := cmp.Or(t.detail, t.Waiting)
	switch {
	case t.Reverting:
		return kube.NodeRollingBack, with("Rolling back from "+t.Target.Name, cmp.Or(waiting, t.Error))
	case t.Rebooting:
		return kube.NodeRebooting, "Rebooting into " + t.Target.Name
	case t.Phase != "" && t.State == update.StateWorking:
		return capital(t.Phase), with("Updating to "+t.Target.Name, waiting)
	case t.Held:
		return kube.NodeHeld, "A local change holds the node"
	case t.Error != "" && t.State != update.StateWorking:
		return string(t.State), capital(t.Error) + t.outlook()
	case t.State == update.StateDone && t.Current.Generation != 0 && (t.Target.Name == "" || t.Target.Name == t.Current.Name):
		if t.Drifted > 0 {
			return kube.NodeDone, "Has " + t.Current.Name + ". " + drifted(t.Report)
		}
		return kube.NodeDone, "Has " + t.Current.Name
	case t.ObserveOnly:
		return kube.NodeObserveOnly, capital(cmp.Or(waiting, "observing only"))
	case waiting != "":
		return kube.NodeWaiting, with("Waiting", waiting)
	}
	return capital(string(plan.PhasePrepare)), "Updating to " + t.Target.Name
}

func (t told) outlook() string {
	switch {
	case t.GaveUp:
		return " (no more attempts before a retry or a new config)"
	case !t.NextAttempt.IsZero():
		return fmt.Sprintf(" (attempt %d is due at %s)", t.Attempts+1, t.NextAttempt.UTC().Format(time.RFC3339))
	}
	return ""
}

func drifted(r daemon.Report) string {
	return fmt.Sprintf("Changes made by hand: %d; 'mcagent verify' on the node lists them", r.Drifted)
}

// actionReasons are OpenShift's names for the Events of actions. A drain has its own.
var actionReasons = map[policy.ActionType]string{
	policy.Reboot: "Reboot", policy.Reload: "ServiceReload", policy.Restart: "ServiceRestart",
	policy.Start: "ServiceStart", policy.Stop: "ServiceStop",
}

// Event implements daemon.Mode's Events.
func (a *Agent) Event(e update.Event) {
	switch {
	case e.Kind == update.Began && !e.Reverting:
		a.mu.Lock()
		a.phase = string(e.Phase)
		a.mu.Unlock()
	case e.Kind == update.Began && e.Phase == plan.PhaseWrite:
		a.say(corev1.EventTypeWarning, kube.NodeRollingBack, fmt.Sprintf("Rolling generation %d back", e.Generation))
	case e.Kind == update.Warning:
		a.say(corev1.EventTypeWarning, "UpdateWarning", capital(e.Text))
	case e.Kind == update.Acting && actionReasons[e.Action.Type] != "":
		a.say(corev1.EventTypeNormal, actionReasons[e.Action.Type], capital(e.Text))
	}
}
