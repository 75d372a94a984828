package poolmetrics

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mcagent/mcagent/pkg/internal/member"
	"github.com/mcagent/mcagent/pkg/internal/rollout"
	"github.com/mcagent/mcagent/test/rig"
)

func scrape(s *rollout.Status) string {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) { Collect(s, out) }))
	w := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	return w.Body.String()
}

func TestEachPoolCountsItsOwnNodes(t *testing.T) {
	drifted := member.Feedback{Drifted: 4, DrainingSince: time.Unix(500, 0)}
	text := scrape(&rollout.Status{
		Pools: []rollout.PoolStatus{{Name: "db", Paused: true}, {Name: "web", Counts: rollout.Counts{Machines: 5, Updated: 4, Ready: 3, Unavailable: 2, Degraded: 1}}},
		Nodes: []rollout.NodeStatus{
			{Name: "a", Pool: "web", NodeTrouble: new(rollout.Node{Feedback: drifted}).Trouble(), Reboot: rollout.NodeReboot{RequestedAt: time.Unix(300, 0)}},
			{Name: "b", Pool: "web", NodeTrouble: new(rollout.Node{Down: true}).Trouble(), NodeWait: rollout.NodeWait{Cause: rollout.NodeDown}},
			{Name: "c", Pool: "web", Reboot: rollout.NodeReboot{RebootNeed: member.RebootNeed{RequiredSince: time.Unix(200, 0)}}},
			{Name: "skipped", Pool: "web", NodeTrouble: new(rollout.Node{Down: true, Feedback: drifted, Controls: rollout.Controls{Skipped: true}}).Trouble()},
			{Name: "in-no-pool", NodeTrouble: rollout.NodeTrouble{Down: true}},
		},
	})
	for _, line := range []string{
		`nodes{pool="web"} 5`, `updated_nodes{pool="web"} 4`, `ready_nodes{pool="web"} 3`, `unavailable_nodes{pool="web"} 2`, `failed_nodes{pool="web"} 1`,
		`down_nodes{pool="web"} 1`, `drifted_nodes{pool="web"} 1`, `waiting_nodes{cause="NodeDown",pool="web"} 1`, `drain_timestamp_seconds{node="a",pool="web"} 500`,
		`reboot_wanted_nodes{pool="web"} 2`, `reboot_wanted_timestamp_seconds{pool="web"} 200`, `paused{pool="web"} 0`,
		`down_nodes{pool="db"} 0`, `reboot_wanted_timestamp_seconds{pool="db"} 0`, `paused{pool="db"} 1`,
	} {
		rig.Contains(t, text, "\nmcagent_pool_"+line+"\n")
	}
	rig.Equal(t, "series of single nodes", strings.Count(text, "node="), 1)
}

func TestAPoolIsDegradedByAFailureThatHaltsIt(t *testing.T) {
	for name, c := range map[string]struct {
		blocker rollout.Blocker
		want    string
	}{
		"its render":        {rollout.RenderFailure("web", "bad"), "1"},
		"its node":          {rollout.Wait{Cause: rollout.NodeFailed, Node: "a"}.Blocker("web"), "1"},
		"the server":        {rollout.Blocker{Failed: true}, "1"},
		"another pool":      {rollout.RenderFailure("db", "bad"), "0"},
		"a node in no pool": {rollout.Blocker{Failed: true, Node: "z"}, "0"},
		"a mere wait":       {rollout.Wait{Cause: rollout.PoolPaused}.Blocker("web"), "0"},
	} {
		t.Run(name, func(t *testing.T) {
			s := &rollout.Status{Pools: []rollout.PoolStatus{{Name: "web"}}, Blockers: []rollout.Blocker{c.blocker}}
			rig.Contains(t, scrape(s), `mcagent_pool_degraded{pool="web"} `+c.want)
		})
	}
}
