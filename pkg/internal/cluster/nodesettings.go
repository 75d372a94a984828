package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/mcagent/mcagent/pkg/config"
)

const kindKubeletConfig = "KubeletConfig"

// NodeSettingKinds are the kinds, besides MachineConfig, that go into a render. The manifests
// of the first release have neither their CRDs nor the right to read them.
var NodeSettingKinds = map[string]schema.GroupVersionResource{
	kindKubeletConfig:      MachineConfigs.GroupVersion().WithResource("kubeletconfigs"),
	"ImageDigestMirrorSet": {Group: "config.openshift.io", Version: "v1", Resource: "imagedigestmirrorsets"},
	"ImageTagMirrorSet":    {Group: "config.openshift.io", Version: "v1", Resource: "imagetagmirrorsets"},
}

// isUnserved reports whether a list failed for lack of a CRD or of a right.
func isUnserved(err error) bool { return errors.Is(err, ErrNotInstalled) || apierrors.IsForbidden(err) }

// readNodeSettings fills in o.NodeSettings and o.Unserved.
func (c *Client) readNodeSettings(ctx context.Context, o *Objects) error {
	for kind, resource := range NodeSettingKinds {
		objects, err := c.List(ctx, resource)
		if isUnserved(err) {
			o.Unserved = append(o.Unserved, kind)
		} else if err != nil {
			return err
		}
		o.NodeSettings = append(o.NodeSettings, objects...)
	}
	return nil
}

// takes reports whether one of [Objects.NodeSettings] is for the pool. One whose
// selector cannot be read is for all, so that they show its error and change nothing.
func (o *Objects) takes(g *Group, object *unstructured.Unstructured) bool {
	fragments, err := Inputs{Parsed: o.Parsed}.parse(selectionOf(object))
	return err != nil || g.Rules.Take(fragments[0]) != nil
}

// selectionOf returns an object less all of its spec that has no bearing on which pools it is for.
func selectionOf(o *unstructured.Unstructured) *unstructured.Unstructured {
	const key = "machineConfigPoolSelector"
	spec := map[string]any{}
	if o.GetKind() == kindKubeletConfig {
		spec[key], _, _ = unstructured.NestedFieldNoCopy(o.Object, "spec", key)
	}
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": o.GetAPIVersion(), "kind": o.GetKind(), "metadata": o.Object["metadata"], "spec": spec,
	}}
}

// Renders reports whether the pool gets a render. One that has lost its last MachineConfig does
// not, since that would take all off its nodes. One that never had any does, also once its last
// KubeletConfig or mirror set is gone, so that those are taken back.
func (in Inputs) Renders() bool {
	switch last := in.Pool.Spec.Configuration; {
	case slices.ContainsFunc(in.Fragments, func(o *unstructured.Unstructured) bool { return o.GetKind() == KindConfig }):
		return true
	case last.Name == "":
		return len(in.Fragments) > 0
	default:
		return in.objects != nil && in.objects.hasOnlyNodeSettings(in.Pool)
	}
}

// hasOnlyNodeSettings reports whether a pool's last render is known to be made of no MachineConfig.
func (o *Objects) hasOnlyNodeSettings(g *Group) bool {
	last := g.Spec.Configuration
	render := o.Config(last.Name)
	if render == nil || slices.ContainsFunc(last.Source, func(source corev1.ObjectReference) bool { return source.Kind == KindConfig }) {
		return false
	}
	spec, _, _ := unstructured.NestedMap(render.Object, "spec")
	keys, _, _ := unstructured.NestedMap(spec, "config")
	delete(keys, "ignition")
	delete(keys, "openshiftObjects")
	return len(spec) == 1 && len(keys) == 0
}

// checkServed refuses to render without a kind that the pool's last render was made of.
func (in Inputs) checkServed() error {
	for _, source := range in.Pool.Spec.Configuration.Source {
		if in.objects != nil && slices.Contains(in.objects.Unserved, source.Kind) {
			return fmt.Errorf("cannot read %s %s, for lack of its CRD or of the right to list it; apply this release's manifests", source.Kind, source.Name)
		}
	}
	return nil
}

// emptyConfig stands in for the fragments of a pool that has none left.
func emptyConfig() []*config.Fragment {
	// This text always parses.
	input, _ := config.Parse([]config.InputFile{{Data: []byte(`{"kind":"MachineConfig","spec":{}}`)}}, config.LoadOptions{})
	return input.Fragments
}
