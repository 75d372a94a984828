package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcagent/mcagent/pkg/internal/kubesecret"
	"github.com/mcagent/mcagent/pkg/internal/shortlist"
)

// SecretWatch follows the Secrets that configs may name. It begins with the first
// read, so that a cluster which uses none needs neither their namespace nor a right to it.
type SecretWatch struct {
	client   *Client
	informer func() *Informer[*corev1.Secret]

	mu sync.Mutex
	// listErr is that of the last list.
	listErr error
}

// WatchSecrets follows them until ctx ends, and calls changed after each change.
func (c *Client) WatchSecrets(ctx context.Context, changed func()) *SecretWatch {
	w := &SecretWatch{client: c}
	w.informer = sync.OnceValue(func() *Informer[*corev1.Secret] {
		secrets := c.CoreV1().Secrets(kubesecret.Namespace)
		list := func(ctx context.Context, o metav1.ListOptions) (*corev1.SecretList, error) {
			defer changed()
			list, err := secrets.List(ctx, o)
			w.mu.Lock()
			defer w.mu.Unlock()
			w.listErr = err
			return list, err
		}
		return newInformer(ctx, &corev1.Secret{}, "", list, secrets.Watch, changed)
	})
	return w
}

// Ready reports whether the first list has ended, be it with an error.
func (w *SecretWatch) Ready() bool { return w.informer().HasSynced() || w.err() != nil }

func (w *SecretWatch) err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.listErr
}

// Text gives a key's bytes as last seen, which must not be changed. The watch must be ready.
func (w *SecretWatch) Text(ref kubesecret.Ref) ([]byte, error) {
	secret, exists := w.informer().Get(kubesecret.Namespace + "/" + ref.Name)
	switch err := w.err(); {
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("the controller may not read the Secrets in %s; install this release's manifests or chart, which give it that right", kubesecret.Namespace)
	case err != nil && !w.informer().HasSynced():
		return nil, fmt.Errorf("cannot list the Secrets in %s: %w", kubesecret.Namespace, err)
	case !exists:
		return nil, fmt.Errorf("there is no Secret %s in the namespace %s; create it, with the key %s", ref.Name, kubesecret.Namespace, ref.Key)
	}
	text, exists := secret.Data[ref.Key]
	if !exists {
		const named = 10
		keys := shortlist.Join(slices.Sorted(maps.Keys(secret.Data)), named, ", ")
		return nil, fmt.Errorf("the Secret %s/%s has no key %s; its keys are [%s]", kubesecret.Namespace, ref.Name, ref.Key, keys)
	}
	return text, nil
}

// Await is Text that waits until the watch is ready.
func (w *SecretWatch) Await(ctx context.Context, ref kubesecret.Ref) ([]byte, error) {
	if err := pollUntil(ctx, w.Ready); err != nil {
		return nil, fmt.Errorf("cannot list the Secrets in %s: %w", kubesecret.Namespace, err)
	}
	return w.Text(ref)
}

// RootKey gives the controller's key. The watch must be ready.
func (w *SecretWatch) RootKey() (kubesecret.RootKey, error) {
	ref := kubesecret.RootKeyRef()
	key, err := w.Text(ref)
	if err == nil && len(key) < kubesecret.RootKeySize {
		return nil, fmt.Errorf("%s has fewer than %d bytes; delete that Secret, and the controller makes another", ref, kubesecret.RootKeySize)
	}
	return key, err
}

// EnsureRootKey is RootKey that makes the key if there is none. If two controllers do so, one key wins.
func (w *SecretWatch) EnsureRootKey(ctx context.Context) (kubesecret.RootKey, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	ref := kubesecret.RootKeyRef()
	exists := func() bool { _, ok := w.informer().Get(kubesecret.Namespace + "/" + ref.Name); return ok }
	if !exists() {
		key := make([]byte, kubesecret.RootKeySize)
		_, _ = rand.Read(key) // It never fails.
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: ref.Name}, Immutable: new(true), Data: map[string][]byte{ref.Key: key}}
		_, err := w.client.CoreV1().Secrets(kubesecret.Namespace).Create(ctx, secret, metav1.CreateOptions{})
		if err == nil || apierrors.IsAlreadyExists(err) {
			err = pollUntil(ctx, exists)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot create the controller's Secret %s/%s: %w", kubesecret.Namespace, ref.Name, err)
		}
	}
	return w.RootKey()
}
