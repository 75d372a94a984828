package daemon

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

func TestTheEndpointsFollowTheHostsState(t *testing.T) {
	b := newTestbed(t, "")
	alive := true
	handler := b.metrics.handler(func() bool { return alive })
	get := func(path string) string {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		return fmt.Sprint(w.Code, " ", w.Body)
	}
	rig.Equal(t, "readiness before the first pass", get("/readyz"), "503 \n")

	b.declare("/etc/motd", "ours")
	b.pass(t.Context())
	rig.Equal(t, "readiness and health", get("/readyz")+get("/healthz"), "200 Done\n200 ok\n")

	b.text, alive = "broken", false
	b.pass(t.Context())
	rig.Equal(t, "readiness and health", get("/readyz")+get("/healthz"), "503 Degraded\n503 stuck\n")
	rig.Contains(t, get("/metrics"), "mcagent_generation 1\n", "mcagent_failed_attempts 1\n",
		`mcagent_state{state="Degraded"} 1`, `mcagent_attempts_total{result="done"} 1`)
}
