package rollout

import "testing"

func TestRenderName(t *testing.T) {
	name := RenderName("worker-1", []byte("ab"), []byte("c"))
	if pool, ok := PoolOfRender(name); !ok || pool != "worker-1" {
		t.Errorf("%s is of pool %q", name, pool)
	}
	if name == RenderName("worker-1", []byte("a"), []byte("bc")) {
		t.Error("different parts have one name")
	}
	for _, name := range []string{"", "99-worker", "rendered-", "rendered-worker-abcd"} {
		if pool, ok := PoolOfRender(name); ok {
			t.Errorf("%q is taken for a render of pool %q", name, pool)
		}
	}
}
