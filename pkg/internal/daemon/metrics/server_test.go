package metrics

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

func TestAnAddressThatIsTakenStopsNoOtherAndIsTriedAgain(t *testing.T) {
	s := New(func() Host { return Host{Drifted: 3} }, func() bool { return true })
	defer s.Close()
	taken, err := net.Listen("tcp", "127.0.0.2:0")
	rig.Must(t, err)
	_, port, _ := net.SplitHostPort(taken.Addr().String())
	first, second := "127.0.0.2:"+port, "[127.0.0.3]:"+port
	get := func(host string) string {
		r, err := http.Get("http://" + net.JoinHostPort(host, port) + "/metrics")
		if err != nil {
			return "no answer"
		}
		defer r.Body.Close()
		body, _ := io.ReadAll(r.Body)
		return string(body)
	}

	rig.Contains(t, fmt.Sprint(s.Listen(first+","+second)), "cannot serve metrics", "in use")
	rig.Contains(t, get("127.0.0.3"), "mcagent_drifted_changes 3\n", "mcagent_drain_timestamp_seconds 0\n")

	rig.Must(t, taken.Close())
	rig.Must(t, s.Listen(first+","))
	rig.Contains(t, get("127.0.0.2"), "mcagent_drifted_changes 3\n")
	rig.Equal(t, "the address that was dropped", get("127.0.0.3"), "no answer")
	rig.Equal(t, "servers", len(s.servers), 1)
}

func TestADaemonThatIsStuckIsNotHealthy(t *testing.T) {
	w := httptest.NewRecorder()
	New(func() Host { return Host{} }, func() bool { return false }).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/healthz", nil))
	rig.Equal(t, "the answer", fmt.Sprint(w.Code, " ", w.Body), "503 stuck\n")
}
