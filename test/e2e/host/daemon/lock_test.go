//go:build e2e

package daemon

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcagent/mcagent/test/rig"
)

// balancer is a FleetLock server with one slot, which the hosts' hooks also tell when they leave and join.
type balancer struct {
	sync.Mutex
	holder string
	log    []string
}

func (b *balancer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	b.Lock()
	defer b.Unlock()
	var body struct {
		Params struct{ ID string } `json:"client_params"`
	}
	_ = json.NewDecoder(r.Body).Decode(&body)
	id, event := body.Params.ID, r.URL.Path[1:]
	switch {
	case event == "v1/pre-reboot" && b.holder == "":
		b.holder, event = id, "lock"
	case event == "v1/steady-state" && b.holder == id:
		b.holder, event = "", "unlock"
	case strings.HasPrefix(event, "v1/") && b.holder != id:
		http.Error(w, `{"kind": "lock_held", "value": "the slot is taken"}`, http.StatusLocked)
		return
	case strings.HasPrefix(event, "v1/"):
		return
	}
	// A host is drained again right before its reboot.
	if address, _, _ := strings.Cut(r.RemoteAddr, ":"); len(b.log) == 0 || b.log[len(b.log)-1] != event+" "+address {
		b.log = append(b.log, event+" "+address)
	}
}

func (b *balancer) events() string {
	b.Lock()
	defer b.Unlock()
	return strings.Join(b.log, ", ")
}

func serveBalancer(network *rig.Network) (b *balancer, settings string) {
	b, listener := &balancer{}, network.Listen(80)
	go func() { _ = (&http.Server{Handler: b, ReadHeaderTimeout: time.Minute}).Serve(listener) }()
	return b, strings.ReplaceAll(`lock: {url: "URL"}
hooks: {drain: {command: [curl, -f, "URL/leave"]}, undrain: {command: [curl, -f, "URL/join"]}}
`, "URL", "http://"+rig.Gateway)
}

func turn(h host) string { return fmt.Sprintf("lock %s, leave %[1]s, join %[1]s, unlock %[1]s", h.IP) }

func TestThreeHostsWithOneSlotNeverRebootTogether(t *testing.T) {
	t.Parallel()
	network := rig.NewNetwork(t)
	b, settings := serveBalancer(network)
	hosts := []host{start(t, network, settings), start(t, network, settings), start(t, network, settings)}
	for _, h := range hosts {
		h.putConfig(rebooting("two"))
	}
	for _, h := range hosts {
		h.Reaches("Done", 2)
		h.Await("the slot to be freed", "! mcagent status | grep Lock:")
		rig.Equal(t, "boots", h.Boots(), 2)
		rig.Contains(t, b.events(), turn(h))
	}
}

func TestWindowBlockerAndLockMustAllHold(t *testing.T) {
	t.Parallel()
	network := rig.NewNetwork(t)
	b, settings := serveBalancer(network)
	later := time.Now().UTC().Add(6 * time.Hour)
	h := start(t, network, settings+fmt.Sprintf("windows: [{start: %q, end: %q, zone: UTC}]\nblockers: [{command: [test, -e, /etc/free]}]\n",
		later.Format("15:04"), later.Add(time.Hour).Format("15:04")))
	waitsFor := func(what string) {
		t.Helper()
		h.Until(what, func(s rig.Status) bool { return strings.Contains(s.Daemon.Waiting, what) })
	}
	h.putConfig(rebooting("two"))
	waitsFor("all is applied but /etc/unknown")
	rig.Equal(t, "the harmless part, which is generation 2", h.ReadFile("/etc/web.conf"), "two")
	rig.Equal(t, "the part that reboots is there", h.Exists("/etc/unknown"), false)

	// A newer target that needs no reboot takes its place, and does not wait.
	h.putConfig(conf("light"))
	h.Reaches("Done", 3)
	h.putConfig(conf("light").With("/etc/unknown", "three"))
	waitsFor("maintenance window")
	h.Mcagent(0, "retry", "--ignore-window")
	waitsFor("blocker 1")
	rig.Equal(t, "calls so far", b.events(), "")

	h.Run("touch", "/etc/free")
	h.Reaches("Done", 4)
	h.Await("the slot to be freed", "! mcagent status | grep Lock:")
	rig.Equal(t, "calls", b.events(), turn(h))
	h.Sh("journalctl -u mcagent | grep 'Ignoring the maintenance window'")
}
