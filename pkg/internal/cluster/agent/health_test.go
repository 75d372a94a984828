package agent

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
	"github.com/mcagent/mcagent/pkg/internal/executor"
	"github.com/mcagent/mcagent/pkg/internal/member"
	"github.com/mcagent/mcagent/pkg/internal/reach"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
	"github.com/mcagent/mcagent/test/rig"
)

func TestWhichUpdatesAreProbed(t *testing.T) {
	for path, want := range map[string]bool{
		"/etc/cni/net.d/10-pods.conflist": true, "/etc/containerd/config.toml": true, "/var/lib/kubelet/config.yaml": true,
		"/usr/local/sbin/runc": true, "/etc/NetworkManager/conf.d/a.conf": true, "/etc/sysctl.d/forward.conf": true,
		"/etc/motd": false, "/etc/chrony.conf": false, "/etc/technical": false, "/home/core/.ssh/authorized_keys": false,
	} {
		rig.Equal(t, path, affectsPods(reach.Update{Paths: []plan.PathOp{{Path: path}}}), want)
	}
	rig.Equal(t, "packages", affectsPods(reach.Update{Packages: true}), true)
	for _, c := range []struct {
		action plan.Action
		want   bool
	}{
		{plan.Action{Type: policy.Reboot}, true},
		{plan.Action{Type: policy.Drain}, true},
		{plan.Action{Type: policy.Restart, Unit: "k3s-agent.service"}, true},
		{plan.Action{Type: policy.Run, Command: []string{"nft", "-f", "/etc/rules"}}, true},
		{plan.Action{Type: policy.Restart, Unit: "chrony.service"}, false},
	} {
		rig.Equal(t, fmt.Sprint(c.action), affectsPods(reach.Update{Actions: []plan.Action{c.action}}), c.want)
	}
}

func TestWhatTheRuntimesStatusMeans(t *testing.T) {
	noNetwork := statusFrom([]*cri.RuntimeCondition{{Type: cri.RuntimeReady, Status: true}, {Type: cri.NetworkReady, Message: "no plugin"}})
	rig.Contains(t, fmt.Sprint(noNetwork.failure(true)), "cannot run pods", "no plugin")
	rig.Must(t, noNetwork.failure(false))
	down := statusFrom([]*cri.RuntimeCondition{{Type: cri.RuntimeReady}})
	rig.Equal(t, "a runtime that is not ready fails", errors.Is(down.failure(false), executor.ErrCannotRunPods), true)
	rig.Must(t, runtimeStatus{runtime: errNoSocket}.failure(true))
}

func TestAFullNodeIsToldFromABrokenOne(t *testing.T) {
	for reason, want := range map[string]bool{"OutOfpods": true, "OutOfmemory": true, "Evicted": true, "UnexpectedAdmissionError": false} {
		rig.Equal(t, reason, isRejectedAsFull(new(parsePod(t, "status: {phase: Failed, reason: "+reason+"}"))), want)
	}
}

func TestAProbeThatFailsNamesTheCause(t *testing.T) {
	creating := new(parsePod(t, "status: {containerStatuses: [{state: {waiting: {reason: ContainerCreating}}}]}"))
	events := []corev1.Event{{Type: corev1.EventTypeNormal, Message: "Pulled"}, {Type: corev1.EventTypeWarning, Message: "no such plugin"}}
	rig.Equal(t, "with an Event", whyNotReady(creating, events), "no such plugin")
	rig.Equal(t, "with none", whyNotReady(creating, nil), "ContainerCreating")
	rig.Contains(t, whyNotReady(&corev1.Pod{}, nil), "has not started it")
}

func TestOnlyAGateThatHeldBeforeCounts(t *testing.T) {
	var settings member.Settings
	for _, app := range []string{"works", "broken", "absent"} {
		gate := member.PodGate{Namespace: "net", Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}}
		settings.HealthGate.PodsReady = append(settings.HealthGate.PodsReady, gate)
	}
	a, ctx := newAgent(t, map[string]string{cluster.Instructions: string(member.Encode(member.Instructions{Settings: settings}))}), t.Context()
	pods := a.client.CoreV1().Pods("net")
	add := func(name, app, ready string) {
		pod := parsePod(t, fmt.Sprintf("metadata: {name: %s, labels: {app: %s}}, status: {conditions: [{type: Ready, status: %q}]}", name, app, ready))
		_, err := pods.Create(ctx, &pod, metav1.CreateOptions{})
		rig.Must(t, err)
	}
	add("one", "works", "True")
	add("two", "broken", "False")
	passed := a.Baseline(ctx, reach.Update{}, []string{checkPod})
	rig.Equal(t, "the baseline", fmt.Sprint(passed), "[pod app=works in namespace net]")
	rig.Must(t, a.checkGates(ctx, passed))

	rig.Must(t, pods.Delete(ctx, "one", metav1.DeleteOptions{}))
	rig.Contains(t, fmt.Sprint(a.checkGates(ctx, passed)), "finds no pod")
	add("three", "works", "False")
	rig.Contains(t, fmt.Sprint(a.checkGates(ctx, passed)), "pod net/three not ready")
}
