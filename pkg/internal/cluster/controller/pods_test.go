//go:build e2e

package controller_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
	"github.com/mcagent/mcagent/pkg/internal/cluster/agent"
	"github.com/mcagent/mcagent/pkg/internal/daemon"
	"github.com/mcagent/mcagent/pkg/internal/executor"
	"github.com/mcagent/mcagent/pkg/internal/reach"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
	"github.com/mcagent/mcagent/test/rig"
)

func TestADrainWaitsForWorkBeyondItsTimeout(t *testing.T) {
	p, ctx := newPool(t, "drain: {timeout: 4s, force: true, waitFor: {matchLabels: {job: training}}}"), t.Context()
	theirs := func(n *corev1.Node) { n.Annotations[cluster.ScaleDownDisabled] = "true" }
	a := agent.New(ctx, p.register("a", theirs), p.engine, agent.Options{NodeName: "a", Draining: agent.DrainOptions{Timeout: rig.Timeout}})
	p.register("b")
	p.declare("one")
	p.shows("node/a", "{.metadata.annotations}", "waitFor")
	d, err := a.Desired(ctx)
	rig.Must(t, err)
	rig.Must(t, a.Report(ctx, daemon.Report{Target: daemon.Ref{Name: d.Name, Generation: d.Generation}, State: executor.StateWorking, Phase: "drain"}))
	p.Kubectl(t, "create", "serviceaccount", "default")
	for _, metadata := range []string{"name: bare", "name: training, labels: {job: training}", `name: marked, annotations: {karpenter.sh/do-not-disrupt: "true"}`} {
		p.Apply(t, "apiVersion: v1\nkind: Pod\nmetadata: {"+metadata+"}\nspec: {nodeName: a, terminationGracePeriodSeconds: 0, containers: [{name: c, image: none}]}")
	}
	state := func() string {
		n := p.node("a")
		return fmt.Sprintf("pods=%s cordoned=%t karpenter=%s autoscaler=%s", p.Kubectl(t, "get", "pods", "--output=jsonpath={.items[*].metadata.name}"),
			n.Spec.Unschedulable, n.Annotations[cluster.DoNotDisrupt], n.Annotations[cluster.ScaleDownDisabled])
	}

	drained := make(chan error, 1)
	go func() { drained <- a.Drain(ctx) }()
	status := condition(string(cluster.NodeCondition))
	p.shows("node/a", status, "pod default/marked (karpenter.sh/do-not-disrupt), pod default/training (drain.waitFor)")
	rig.Equal(t, "while it waits", state(), "pods=marked training cordoned=true karpenter=true autoscaler=true")
	// The next pass comes only after the timeout.
	p.Kubectl(t, "annotate", "pod/marked", cluster.DoNotDisrupt+"-")
	p.shows("node/a", status, "waiting for pod default/training")
	p.Kubectl(t, "patch", "pod/training", "--subresource=status", `--patch={"status": {"phase": "Succeeded"}}`)
	rig.Must(t, <-drained)
	rig.Must(t, a.Undrain(ctx))
	rig.Equal(t, "afterwards", state(), "pods=training cordoned=false karpenter= autoscaler=true")
}

func TestAnAgentMayRunOnlyItsProbePod(t *testing.T) {
	p, ctx := newPool(t, ""), t.Context()
	client, other := p.register("a"), p.register("b")
	a := agent.New(ctx, client, p.engine, agent.Options{NodeName: "a"})
	reboot := reach.Update{Actions: []plan.Action{{Type: policy.Reboot}}}
	dryRun := []string{metav1.DryRunAll}

	// A policy takes a moment to be in force, and the server refuses pods until it has the policy's DaemonSet.
	var probe *corev1.Pod
	passed := make(chan []string, 1)
	rig.Eventually(t, "the probe pod", func() (err error) {
		go func() { passed <- a.Baseline(ctx, reboot, nil) }()
		for len(passed) == 0 {
			if probe, err = p.CoreV1().Pods("mcagent").Get(ctx, "mcagent-probe-a", metav1.GetOptions{}); err == nil {
				return nil
			}
			time.Sleep(100 * time.Millisecond)
		}
		return fmt.Errorf("the baseline ended with %v", <-passed)
	})
	rig.Contains(t, fmt.Sprint(other.CoreV1().Pods("mcagent").Delete(ctx, probe.Name, metav1.DeleteOptions{DryRun: dryRun})), "only the probe pod of the Node that it runs on")
	p.Kubectl(t, "patch", "--namespace=mcagent", "pod/"+probe.Name, "--subresource=status", `--patch={"status": {"phase": "Failed", "reason": "OutOfpods"}}`)
	rig.Equal(t, "a full node passes", slices.Contains(<-passed, "pod"), true)
	_, err := p.CoreV1().Pods("mcagent").Get(ctx, probe.Name, metav1.GetOptions{})
	rig.Equal(t, "the pod is gone", apierrors.IsNotFound(err), true)

	create := func(edit func(*corev1.Pod, *corev1.Container)) error {
		pod := (&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "mcagent", Name: probe.Name, Labels: probe.Labels}, Spec: probe.Spec}).DeepCopy()
		edit(pod, &pod.Spec.Containers[0])
		_, err := client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: dryRun})
		return err
	}
	rig.Must(t, create(func(*corev1.Pod, *corev1.Container) {}))
	for _, c := range []struct {
		want string
		edit func(*corev1.Pod, *corev1.Container)
	}{
		{"that it runs on", func(p *corev1.Pod, _ *corev1.Container) { p.Name, p.Spec.NodeName = "mcagent-probe-b", "b" }},
		{"that it runs on", func(p *corev1.Pod, _ *corev1.Container) { p.Name = "second" }},
		{"cannot create resource", func(p *corev1.Pod, _ *corev1.Container) { p.Namespace = "default" }},
		{"its own label", func(p *corev1.Pod, _ *corev1.Container) { p.Labels = nil }},
		{"access to the host", func(p *corev1.Pod, _ *corev1.Container) { p.Spec.HostNetwork = true }},
		{"no volume", func(p *corev1.Pod, _ *corev1.Container) { p.Spec.Volumes = []corev1.Volume{{Name: "v"}} }},
		{"token", func(p *corev1.Pod, _ *corev1.Container) { p.Spec.AutomountServiceAccountToken = new(true) }},
		{"token", func(p *corev1.Pod, _ *corev1.Container) { p.Spec.ServiceAccountName = "mcagent-controller" }},
		{"pull secrets", func(p *corev1.Pod, _ *corev1.Container) {
			p.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "s"}}
		}},
		{"the image", func(_ *corev1.Pod, c *corev1.Container) { c.Image = "localhost/other" }},
		{"nothing else", func(_ *corev1.Pod, c *corev1.Container) { c.Args = []string{"daemon"} }},
		{"nothing else", func(_ *corev1.Pod, c *corev1.Container) { c.Env = []corev1.EnvVar{{Name: "A"}} }},
		{"no privileges", func(_ *corev1.Pod, c *corev1.Container) {
			c.SecurityContext.Capabilities.Add = []corev1.Capability{"NET_RAW"}
		}},
		{"no privileges", func(_ *corev1.Pod, c *corev1.Container) { c.SecurityContext = nil }},
	} {
		rig.Contains(t, fmt.Sprint(create(c.edit)), c.want)
	}

	// The manifests of an earlier release give no right to create pods.
	p.Kubectl(t, "delete", "--namespace=mcagent", "rolebinding/mcagent-agent")
	rig.Eventually(t, "the right to be gone", func() error {
		if create(func(*corev1.Pod, *corev1.Container) {}) == nil {
			return errors.New("it is still there")
		}
		return nil
	})
	rig.Equal(t, "the probe passes", slices.Contains(a.Baseline(ctx, reboot, nil), "pod"), true)
	p.Prints(t, []string{"ProbeRefused", "apply this release's manifests"}, "kubectl", "events", "--types=Warning")
}
