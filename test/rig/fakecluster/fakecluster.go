// Package fakecluster is a cluster in memory, for unit tests. Like an API server,
// it gives each write a new resource version and refuses one that is out of date.
package fakecluster

import (
	"errors"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	corefake "k8s.io/client-go/kubernetes/typed/core/v1/fake"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/yaml"

	"github.com/mcagent/mcagent/test/rig"
)

const group = "machineconfiguration.openshift.io"

var kinds = map[string]schema.GroupVersionResource{
	"MachineConfig":        {Group: group, Version: "v1", Resource: "machineconfigs"},
	"MachineConfigPool":    {Group: group, Version: "v1", Resource: "machineconfigpools"},
	"KubeletConfig":        {Group: group, Version: "v1", Resource: "kubeletconfigs"},
	"ImageDigestMirrorSet": {Group: "config.openshift.io", Version: "v1", Resource: "imagedigestmirrorsets"},
	"ImageTagMirrorSet":    {Group: "config.openshift.io", Version: "v1", Resource: "imagetagmirrorsets"},
	"Policy":               {Group: "mcagent.io", Version: "v1", Resource: "policies"},
	"MachineConfiguration": {Group: "operator.openshift.io", Version: "v1", Resource: "machineconfigurations"},
}

// Cluster serves the core API and mcagent's custom kinds. A call to any other API panics.
type Cluster struct {
	kubernetes.Interface
	Custom *dynamicfake.FakeDynamicClient
	core   *corefake.FakeCoreV1
	t      testing.TB
}

// New returns an empty cluster.
func New(t testing.TB) *Cluster {
	lists := map[schema.GroupVersionResource]string{}
	for kind, resource := range kinds {
		lists[resource] = kind + "List"
	}
	c := &Cluster{t: t, core: &corefake.FakeCoreV1{Fake: &clienttesting.Fake{}}}
	c.Custom = dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), lists)
	c.Custom.PrependReactor("*", "*", clienttesting.ObjectReaction(&versioned{ObjectTracker: c.Custom.Tracker()}))
	core := clienttesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder())
	c.core.AddReactor("*", "*", clienttesting.ObjectReaction(&versioned{ObjectTracker: core}))
	return c
}

// CoreV1 implements [kubernetes.Interface].
func (c *Cluster) CoreV1() typedcorev1.CoreV1Interface { return c.core }

// AddNode adds a ready Node with the label role=worker.
func (c *Cluster) AddNode(name string, annotations map[string]string) {
	c.t.Helper()
	_, err := c.core.Nodes().Create(c.t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"role": "worker"}, Annotations: annotations},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}, metav1.CreateOptions{})
	rig.Must(c.t, err)
}

// Put adds an object of a custom kind, in the place of any that has its name.
func (c *Cluster) Put(text string) {
	c.t.Helper()
	o := &unstructured.Unstructured{}
	rig.Must(c.t, yaml.Unmarshal([]byte(text), o))
	objects := c.Custom.Resource(kinds[o.GetKind()])
	_ = objects.Delete(c.t.Context(), o.GetName(), metav1.DeleteOptions{}) // There may be none.
	_, err := objects.Create(c.t.Context(), o, metav1.CreateOptions{})
	rig.Must(c.t, err)
}

// WorkerPool is a pool of the nodes that AddNode makes, and of the configs of the role worker.
const WorkerPool = `{apiVersion: ` + group + `/v1, kind: MachineConfigPool, metadata: {name: worker},
  spec: {machineConfigSelector: {matchLabels: {` + group + `/role: worker}}, nodeSelector: {matchLabels: {role: worker}}}}`

// Config returns a MachineConfig that declares the file /etc/NAME.
func Config(name, role string) string {
	return `{apiVersion: ` + group + `/v1, kind: MachineConfig, metadata: {name: ` + name + `, labels: {` + group + `/role: ` + role + `}},
  spec: {config: {ignition: {version: 3.2.0}, storage: {files: [{path: /etc/` + name + `, contents: {source: "data:,x"}}]}}}}`
}

// versioned adds resource versions to a tracker. The fake clients call it with their lock held.
type versioned struct {
	clienttesting.ObjectTracker
	last int
}

func (v *versioned) stamp(object runtime.Object) runtime.Object {
	v.last++
	object.(metav1.Object).SetResourceVersion(strconv.Itoa(v.last))
	return object
}

// stored returns the object that a write would replace, unless the write is out of date.
func (v *versioned) stored(resource schema.GroupVersionResource, object runtime.Object, namespace string) (runtime.Object, error) {
	meta := object.(metav1.Object)
	old, err := v.Get(resource, namespace, meta.GetName())
	if err == nil && old.(metav1.Object).GetResourceVersion() != meta.GetResourceVersion() {
		err = apierrors.NewConflict(resource.GroupResource(), meta.GetName(), errors.New("it has changed"))
	}
	return old, err
}

func (v *versioned) Create(resource schema.GroupVersionResource, object runtime.Object, namespace string, _ ...metav1.CreateOptions) error {
	return v.ObjectTracker.Create(resource, v.stamp(object), namespace)
}

func (v *versioned) Patch(resource schema.GroupVersionResource, object runtime.Object, namespace string, _ ...metav1.PatchOptions) error {
	if _, err := v.stored(resource, object, namespace); err != nil {
		return err
	}
	return v.ObjectTracker.Patch(resource, v.stamp(object), namespace)
}

// Update writes only the status of a custom object, which is all that mcagent updates.
func (v *versioned) Update(resource schema.GroupVersionResource, object runtime.Object, namespace string, _ ...metav1.UpdateOptions) error {
	old, err := v.stored(resource, object, namespace)
	if err != nil {
		return err
	}
	old.(*unstructured.Unstructured).Object["status"] = object.(*unstructured.Unstructured).Object["status"]
	return v.ObjectTracker.Update(resource, v.stamp(old), namespace)
}
