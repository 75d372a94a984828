package cluster

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Mirror is a copy of some of the cluster's objects that a watch keeps up to date.
type Mirror[T runtime.Object] struct {
	store      cache.Store
	controller cache.Controller
}

// List returns the objects, in no order. They must not be changed.
func (m *Mirror[T]) List() []T {
	items := m.store.List()
	out := make([]T, len(items))
	for i, item := range items {
		out[i] = item.(T)
	}
	return out
}

// Wait returns once the first copy is whole, or with an error when ctx ends.
func (m *Mirror[T]) Wait(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		return m.controller.HasSynced(), nil
	})
}

// WatchNodes mirrors the nodes that a field selector picks until ctx ends, and
// calls changed after each change. Of each node it keeps what [Trim] does.
func (c *Client) WatchNodes(ctx context.Context, fieldSelector string, changed func()) *Mirror[*corev1.Node] {
	nodes := c.CoreV1().Nodes()
	return mirror(ctx, &corev1.Node{}, fieldSelector, nodes.List, nodes.Watch, Trim, changed)
}

// WatchCustom mirrors all objects of a custom kind until ctx ends.
func (c *Client) WatchCustom(ctx context.Context, kind schema.GroupVersionResource, changed func()) *Mirror[*unstructured.Unstructured] {
	objects := c.Custom.Resource(kind)
	trim := func(o *unstructured.Unstructured) *unstructured.Unstructured {
		o.SetManagedFields(nil)
		return o
	}
	return mirror(ctx, &unstructured.Unstructured{}, "", objects.List, objects.Watch, trim, changed)
}

func mirror[T, List runtime.Object](
	ctx context.Context, example T, fieldSelector string,
	list func(context.Context, metav1.ListOptions) (List, error),
	follow func(context.Context, metav1.ListOptions) (watch.Interface, error),
	trim func(T) T, changed func(),
) *Mirror[T] {
	m := &Mirror[T]{}
	m.store, m.controller = cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: example,
		ListerWatcher: listThenWatch{&cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
				// The default allows a list of any age, which could take us back in time.
				o.FieldSelector, o.ResourceVersion = fieldSelector, ""
				return list(ctx, o)
			},
			WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
				o.FieldSelector = fieldSelector
				return follow(ctx, o)
			},
		}},
		Transform: func(object any) (any, error) {
			if o, ok := object.(T); ok {
				return trim(o), nil
			}
			return object, nil
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { changed() },
			UpdateFunc: func(_, _ any) { changed() },
			DeleteFunc: func(any) { changed() },
		},
	})
	go m.controller.RunWithContext(ctx)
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
