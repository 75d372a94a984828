package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/test/rig"
)

const mirrorSet = `{apiVersion: config.openshift.io/v1, kind: ImageTagMirrorSet, metadata: {name: mirrors},
  spec: {imageTagMirrors: [{source: quay.io, mirrors: [mirror.example]}]}}`

func kubeletConfig(name, selector, settings string) string {
	return `{apiVersion: machineconfiguration.openshift.io/v1, kind: KubeletConfig, metadata: {name: ` + name + `},
  spec: {machineConfigPoolSelector: ` + selector + `, kubeletConfig: ` + settings + `}}`
}

func poolWithRoles(name, labels, roles string) string {
	return `{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfigPool, metadata: {name: ` + name + `, labels: ` + labels + `},
  spec: {machineConfigSelector: {matchExpressions: [{key: machineconfiguration.openshift.io/role, operator: In, values: [` + roles + `]}]}}}`
}

// renderPool renders a pool as the controller does, and makes that its last render.
func renderPool(t *testing.T, o *Objects, l *Layout, name string) (*config.Resolved, error) {
	t.Helper()
	g := l.Group(name)
	in := o.InputsOf(g)
	if in.Unselected = o.Unselected(l); !in.Renders() {
		return nil, nil
	}
	render, err := in.Render(t.Context(), o.Config(g.Spec.Configuration.Name), config.ResolveOptions{})
	if err != nil {
		return nil, err
	}
	g.Spec.Configuration, o.Configs = render.Configuration, append(o.Configs, render.Object)
	return Declared(t.Context(), render.Object, 0), nil
}

func TestPoolsGetKubeletConfigsAsInOpenShift(t *testing.T) {
	l := NewLayout(objects(t, poolWithRoles("master", "{}", "master"), poolWithRoles("worker", "{}", "worker"), poolWithRoles("infra", "{size: large}", "worker, infra")), nil)
	workers := kubeletConfig("z", `{matchLabels: {pools.operator.machineconfiguration.openshift.io/worker: ""}}`, "{maxPods: 1, podPidsLimit: 1}")
	o := &Objects{NodeSettings: objects(t, mirrorSet, workers, kubeletConfig("a", "{matchLabels: {size: large}}", "{maxPods: 2}"))}
	for pool, want := range map[string]string{"master": "", "worker": `{"maxPods":1,"podPidsLimit":1}`, "infra": `{"maxPods":2,"podPidsLimit":1}`} {
		r, err := renderPool(t, o, l, pool)
		rig.Must(t, err)
		rig.Equal(t, "the settings of "+pool, r.Kubelet, want)
		rig.Equal(t, "the mirrors of "+pool, len(r.Mirrors), 1)
	}

	for _, c := range []struct{ selector, settings, pool, want string }{
		{"{matchLabels: {size: large}}", "{maxPod: 2}", "infra", "kubeletconfig/a"},
		{"{matchLabels: {size: large}}", "{maxPod: 2}", "master", "<nil>"},
		{"{matchLabel: {size: large}}", "{maxPods: 2}", "master", `did you mean "matchLabels"?`},
		{"{matchLabels: {size: lrage}}", "{maxPods: 2}", "infra", "cannot remove the kubelet's maxPods"},
	} {
		o.NodeSettings = objects(t, mirrorSet, kubeletConfig("a", c.selector, c.settings))
		_, err := renderPool(t, o, l, c.pool)
		rig.Contains(t, fmt.Sprint(err), c.want)
	}
}

func TestTheLastMirrorSetIsTakenBackButNotTheLastMachineConfig(t *testing.T) {
	l, o := NewLayout(objects(t, poolWithRoles("web", "{}", "web")), nil), &Objects{}
	check := func(what, want string) {
		t.Helper()
		got := "no render"
		if r, err := renderPool(t, o, l, "web"); err != nil {
			got = err.Error()
		} else if r != nil {
			got = fmt.Sprint(len(r.Mirrors), " mirrors, ", len(r.Entries), " files")
		}
		rig.Contains(t, what+": "+got, want)
	}
	check("nothing", "no render")
	o.NodeSettings = objects(t, mirrorSet)
	check("a mirror set alone", "1 mirrors, 0 files")
	o.NodeSettings, o.Unserved = nil, []string{"ImageTagMirrorSet"}
	check("it cannot be read", "apply this release's manifests")
	o.Unserved = nil
	check("it is deleted", "0 mirrors, 0 files")
	check("the next round", "0 mirrors, 0 files")
	o.NodeSettings, o.Configs = objects(t, mirrorSet), append(objects(t, filesConfig), o.Configs...)
	check("with a MachineConfig", "1 mirrors, 2 files")
	o.Configs = o.Configs[1:]
	check("that is deleted", "no render")
}

func TestTheShippedPoolsKeepEtcdWithTheControlPlane(t *testing.T) {
	files, err := filepath.Glob(filepath.Join(rig.Repo(t), "templates/kubernetes/pools/*.yaml"))
	rig.Must(t, err)
	var pools []string
	for _, file := range files {
		text, err := os.ReadFile(file)
		rig.Must(t, err)
		pools = append(pools, string(text))
	}
	for roles, want := range map[string]string{"": "worker false", "etcd": "etcd true", "control-plane": "master true", "control-plane etcd": "master true"} {
		n := &corev1.Node{}
		n.Labels = map[string]string{corev1.LabelOSStable: "linux"}
		for role := range strings.FieldsSeq(roles) {
			n.Labels["node-role.kubernetes.io/"+role] = "true"
		}
		got := ""
		for _, g := range NewLayout(objects(t, pools...), []*corev1.Node{n}).Groups {
			if len(g.Nodes) > 0 {
				got += fmt.Sprint(g.Name, " ", RolloutNode(n).ControlPlane)
			}
		}
		rig.Equal(t, "the pool of a node with the roles "+roles+", and whether it takes turns with the control plane", got, want)
	}
}

func TestEitherStartupTaintIsLifted(t *testing.T) {
	for _, key := range []string{StartupTaint, AutoscalerStartupTaint} {
		n := &corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: key}, {Key: "startup-taint.cluster-autoscaler.kubernetes.io/other"}}}}
		rig.Equal(t, "the node joins", IsJoining(n), true)
		n.Spec.Taints = ChangeIfSame(n).LiftStartupTaint(n).patch.Spec.Taints
		rig.Equal(t, "it still joins, and the taints left", fmt.Sprint(IsJoining(n), len(n.Spec.Taints)), "false 1")
	}
}
