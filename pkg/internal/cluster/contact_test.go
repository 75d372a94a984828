package cluster

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/mcagent/mcagent/pkg/internal/daemon/contact"
	"github.com/mcagent/mcagent/test/rig"
)

func TestAnIdleWatchTellsWhenItsServerGoesAndComesBack(t *testing.T) {
	var down atomic.Bool
	var watches atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case down.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Query().Has("watch"):
			_ = http.NewResponseController(w).Flush()
			watches.Add(1)
			<-r.Context().Done()
		default:
			fmt.Fprint(w, `{"kind": "NodeList", "apiVersion": "v1", "metadata": {"resourceVersion": "1"}}`)
		}
	}))
	t.Cleanup(server.Close)
	client, err := NewClient(&rest.Config{Host: server.URL})
	rig.Must(t, err)
	tracker := contact.New()
	client.WatchNodes(WithContact(t.Context(), tracker.Record), "", func() {})
	await := func(what string, holds func(cause string) bool) {
		rig.Eventually(t, what, func() error {
			if cause := tracker.Outage().Cause; !holds(cause) {
				return fmt.Errorf("the cause is %q", cause)
			}
			return nil
		})
	}
	await("the watch", func(cause string) bool { return cause == "" && watches.Load() == 1 })
	down.Store(true)
	server.CloseClientConnections()
	await("the outage", func(cause string) bool { return strings.Contains(cause, "503") })
	down.Store(false)
	await("its end", func(cause string) bool { return cause == "" })
}
