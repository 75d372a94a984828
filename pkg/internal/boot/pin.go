package boot

import (
	"context"
	"os"
	"slices"

	"github.com/mcagent/mcagent/pkg/internal/source/registry"
)

const (
	runtimeSecret = "/run/ostree/auth.json"
	kubeletSecret = "/var/lib/kubelet/config.json"
)

// ostreeSecrets are where bootc and rpm-ostree look, in their order.
func ostreeSecrets() []string {
	return []string{runtimeSecret, "/etc/ostree/auth.json", "/usr/lib/ostree/auth.json"}
}

// PinImage gives what an image's tag or an OSTree ref stands for now. It gives ""
// on a host that could not boot it anyway.
func (m *Manager) PinImage(ctx context.Context, ref string) (string, error) {
	name, err := m.name()
	if _, ok := m.backend(name).(deployments); !ok {
		return "", err
	}
	if !registry.IsImage(ref) {
		return ostree{m.host}.resolve(ctx, ref)
	} else if name == ostreeName {
		return "", nil
	}
	list := func(dir string) ([]os.DirEntry, error) {
		full, err := m.host.Path(dir)
		if err != nil {
			return nil, err
		}
		return os.ReadDir(full)
	}
	return registry.Secrets{Files: append(ostreeSecrets(), kubeletSecret), Read: m.host.ReadFile, List: list}.Pin(ctx, ref)
}

// linkPullSecret lets the tools use the kubelet's pull secret until the next boot, if they have none.
func linkPullSecret(h Host) error {
	if slices.ContainsFunc(ostreeSecrets(), h.Exists) || !h.Exists(kubeletSecret) {
		return nil
	}
	dir, err := h.Path("/run/ostree")
	if err == nil {
		err = os.MkdirAll(dir, 0o755)
	}
	if err != nil {
		return err
	}
	return os.Symlink(kubeletSecret, dir+"/auth.json")
}
