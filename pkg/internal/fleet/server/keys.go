package server

import (
	"maps"

	"k8s.io/klog/v2"

	"github.com/mcagent/mcagent/pkg/internal/fleet/wire"
	"github.com/mcagent/mcagent/pkg/internal/rollout"
	"github.com/mcagent/mcagent/pkg/internal/sshkey"
)

// keyReader implements [rollout.KeyReader] for one pool. The caller holds Server.mu.
type keyReader struct {
	server *Server
	pool   *pool
}

func (s *Server) keyInputLocked(name string, p *pool) rollout.KeyInput {
	return rollout.KeyInput{Configs: keyReader{s, p}, Paused: p.Paused || p.rules(name).Paused}
}

func (k keyReader) Given(node string) *sshkey.Declared {
	return k.server.keysLocked(k.server.state.Hosts[node].Desired.Root)
}

func (k keyReader) InRender(node, name string) *sshkey.Declared {
	h := k.server.state.Hosts[node]
	if name == h.Desired.Name && !h.valuesChanged {
		return k.Given(node)
	}
	for _, r := range []render{k.pool.Target, k.pool.Stable, k.pool.latest()} {
		if r.Name == name {
			return k.server.keysLocked(h.configFor(r).root)
		}
	}
	return nil
}

// keysLocked returns the keys of one of the server's trees, or nil.
func (s *Server) keysLocked(root string) *sshkey.Declared {
	if keys := s.keys[root]; keys != nil || s.trees[root] == nil {
		return keys
	}
	var keys sshkey.Declared
	bundle, err := wire.Assemble(s.blobs, root)
	if err == nil {
		keys, err = sshkey.DeclaredBy(bundle.Config)
	}
	if err != nil {
		klog.V(1).InfoS("Cannot tell which SSH keys a config has", "root", root, "err", err)
		return nil
	}
	if s.keys == nil {
		s.keys = map[string]*sshkey.Declared{}
	}
	s.keys[root] = &keys
	return &keys
}

// forgetKeysLocked drops the keys of the trees that are gone.
func (s *Server) forgetKeysLocked() {
	maps.DeleteFunc(s.keys, func(root string, _ *sshkey.Declared) bool { return s.trees[root] == nil })
}
