package server_test

import (
	"testing"

	"github.com/mcagent/mcagent/pkg/internal/fleet/wire"
	"github.com/mcagent/mcagent/test/rig"
)

func TestTheControlPlaneGoesOneAtATimeAndItsFailuresCanBeMended(t *testing.T) {
	t.Parallel()
	f := newFleet(t, rig.Files{
		"a.bu": motd("broken"), "one.yaml": pool("one", "one", "1"), "two.yaml": pool("two", "two", "1"),
		"hosts.yaml": `{apiVersion: mcagent.io/v1, kind: Inventory, hosts: [{names: [h1], labels: {one: ''}}, {names: [h2], labels: {two: ''}},
			{names: ["*"], labels: {node-role.kubernetes.io/control-plane: ''}}]}`,
	}).start()
	fail := func(p *peer, m wire.Manifest) {
		rig.Must(t, wire.SendReport(t.Context(), p.conn, wire.Report{Generation: m.Generation, State: wire.Failed, Error: "broken"}))
		f.shows(p.name, wire.Failed)
	}
	h1, h2 := f.connect("h1"), f.connect("h2")
	m, _ := h1.join()
	none := h2.subscribe(wire.ManifestType, h2.name)
	f.shows("h2", wire.Queued)
	fail(h1, m)
	m, _ = h2.manifest(none)
	fail(h2, m)

	// Each is failed but serves, so neither may wait for the other.
	f.write("a.bu", motd("mended"))
	for _, p := range []*peer{h1, h2} {
		m, _ := p.manifest(p.receive())
		rig.Equal(t, "the generation", m.Generation, 2)
		p.applied(m)
	}
}
