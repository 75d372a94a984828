package cluster

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/mcagent/mcagent/pkg/internal/wait"
)

// Watch follows all objects until ctx ends, and calls changed after each change.
// It returns once it has them all, with a function that gives them as last seen.
// They must not be changed.
func (c *Client) Watch(ctx context.Context, changed func()) (func() *Objects, error) {
	custom := func(kind schema.GroupVersionResource) *Informer[*unstructured.Unstructured] {
		objects := c.Custom.Resource(kind)
		return newInformer(ctx, &unstructured.Unstructured{}, "", objects.List, objects.Watch, changed)
	}
	nodes := c.WatchNodes(ctx, "", changed)
	pools, configs, ours, theirs := custom(Pools), custom(MachineConfigs), custom(Policies), custom(MachineConfigurations)
	for _, informer := range []cache.Controller{nodes, pools, configs, ours, theirs} {
		if err := pollUntil(ctx, informer.HasSynced); err != nil {
			return nil, err
		}
	}
	settings := map[string]*Informer[*unstructured.Unstructured]{}
	for kind, resource := range NodeSettingKinds {
		// The informer of a kind that is not served goes on trying, and so sees an upgrade of the manifests.
		for settings[kind] = custom(resource); !settings[kind].HasSynced(); {
			if _, err := c.List(ctx, resource); isUnserved(err) {
				break
			}
			if err := wait.Sleep(ctx, 50*time.Millisecond); err != nil {
				return nil, err
			}
		}
	}
	return func() *Objects {
		o := &Objects{Nodes: nodes.List(), Pools: pools.List(), Configs: configs.List(), Policies: append(ours.List(), theirs.List()...)}
		for kind, informer := range settings {
			if informer.HasSynced() {
				o.NodeSettings = append(o.NodeSettings, informer.List()...)
			} else {
				o.Unserved = append(o.Unserved, kind)
			}
		}
		return o
	}, nil
}

// WatchNodes follows the nodes that a field selector picks until ctx ends, and
// calls changed after each change. Of each node it keeps what [Trim] does.
func (c *Client) WatchNodes(ctx context.Context, fieldSelector string, changed func()) *Informer[*corev1.Node] {
	nodes := c.CoreV1().Nodes()
	return newInformer(ctx, &corev1.Node{}, fieldSelector, nodes.List, nodes.Watch, changed)
}

// Informer is a copy of some of the cluster's objects that a watch keeps up to date.
type Informer[T runtime.Object] struct {
	cache.Controller
	store cache.Store
}

// List returns the objects, in no order. They must not be changed.
func (m *Informer[T]) List() (objects []T) {
	for _, item := range m.store.List() {
		objects = append(objects, item.(T))
	}
	return objects
}

// Get returns the object with a key, which is "NAMESPACE/NAME" or a name. It must not be changed.
func (m *Informer[T]) Get(key string) (object T, exists bool) {
	item, _, _ := m.store.GetByKey(key) // A store in memory has no errors.
	object, exists = item.(T)
	return object, exists
}

func newInformer[T, List runtime.Object](
	ctx context.Context, example T, fieldSelector string,
	list func(context.Context, metav1.ListOptions) (List, error),
	follow func(context.Context, metav1.ListOptions) (watch.Interface, error),
	changed func(),
) *Informer[T] {
	m := &Informer[T]{}
	m.store, m.Controller = cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: example,
		ListerWatcher: listThenWatch{&cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
				// The default allows a list of any age, which may be older than what we have seen.
				o.FieldSelector, o.ResourceVersion = fieldSelector, ""
				return list(ctx, o)
			},
			WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
				o.FieldSelector = fieldSelector
				return follow(ctx, o)
			},
		}},
		Transform: func(object any) (any, error) {
			// The other kinds keep their managed fields, which tell a pool's history who wrote them.
			if n, ok := object.(*corev1.Node); ok {
				Trim(n)
			}
			return object, nil
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { changed() },
			UpdateFunc: func(_, _ any) { changed() },
			DeleteFunc: func(any) { changed() },
		},
	})
	go m.RunWithContext(ctx)
	return m
}

// listThenWatch turns streamed lists off: not every server and etcd has them.
type listThenWatch struct{ *cache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

// Trim drops the bulk of a node, such as its list of images, and returns it.
func Trim(n *corev1.Node) *corev1.Node {
	n.ManagedFields = nil
	n.Status = corev1.NodeStatus{Conditions: n.Status.Conditions}
	return n
}

// pollUntil waits for something that a watch will bring.
func pollUntil(ctx context.Context, holds func() bool) error {
	for !holds() {
		if err := wait.Sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
