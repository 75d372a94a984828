package server_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/internal/fleet/wire"
	"github.com/mcagent/mcagent/pkg/internal/rollout"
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

func TestOperatorsRequestsAndTheStatusText(t *testing.T) {
	t.Parallel()
	f := newFleet(t, rig.Files{"a.bu": motd("one")}).start()
	control := func(verb rollout.Verb, node, pool string) string {
		result, err := wire.Control(t.Context(), f.dial(operator), rollout.Request{Verb: verb, Node: node, Pool: pool})
		return fmt.Sprint(result.Nodes, " ", result.Note, wire.Plain(err))
	}
	text := func() string {
		var b strings.Builder
		rig.Must(t, f.until("the status", func(wire.Status) bool { return true }).Overview().WriteText(&b))
		return b.String()
	}
	h1 := f.connect("h1")
	m, _ := h1.join()
	rig.Equal(t, "a retry with no failure", control(rollout.Retry, "", "all"), "[] <nil>")
	rig.Must(t, wire.SendReport(t.Context(), h1.conn, wire.Report{Generation: m.Generation, State: wire.Failed, Error: "web.service failed"}))
	rig.Contains(t, text(), "Pool all: node h1 failed, which halts", "Cause:  web.service failed", "mcagent retry --node h1")

	rig.Equal(t, "skip", control(rollout.Skip, "", "all"), "[h1] <nil>")
	rig.Equal(t, "pause", control(rollout.Pause, "h1", ""), "[h1] <nil>")
	rig.Contains(t, text(), "All pools are up to date", "paused; skipped")
	rig.Contains(t, control(rollout.Retry, "h1", ""), "[h1]", "only after 'mcagent unpause'")
	rig.Equal(t, "unpause", control(rollout.Unpause, "h1", ""), "[h1] <nil>")
	m, _ = h1.manifest(h1.receive())
	rig.Equal(t, "the retries in the manifest", m.Retry, 1)

	control(rollout.Pause, "", "all")
	rig.Contains(t, text(), "(paused)")
	rig.Contains(t, control(rollout.Forget, "h1", ""), "still connected")
	rig.Contains(t, control(rollout.Pause, "h2", ""), "knows no host")
	rig.Contains(t, control(rollout.Pause, "", "web"), "no pool")
	rig.Contains(t, control("restart", "h1", ""), "unknown")

	f.write("a.bu", "{")
	f.until("the error", func(s wire.Status) bool { return s.Error != "" })
	rig.Contains(t, text(), "All pools: the server cannot use its directory", "a.bu")
}
