//go:build e2e

package daemon

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mcagent/mcagent/test/rig"
)

// The full check comes once an hour, so only inotify can have seen these.
func TestDriftIsReportedRepairedOrBlocks(t *testing.T) {
	t.Parallel()
	h := start(t, nil, "retry: {initial: 1h, max: 1h}\n") // a back-off that outlasts the test
	files := conf("one").With("/etc/data/a", "a").With("/etc/guarded", "a")
	h.putConfig(files)
	rig.Equal(t, "drift from our own writes", h.Reaches("Done", 2).Daemon.Drifted, 0)

	h.Sh("chown nobody /etc/data/a")
	h.Until("the drift", func(s rig.Status) bool { return s.Daemon.Drifted == 1 })

	pid := h.Property("web.service", "MainPID")
	h.Sh("echo by hand >>/etc/web.conf") // one write, so the repair cannot come in its midst
	h.Await("the repair", "grep -x one /etc/web.conf && systemctl is-active web && test $(systemctl show -P MainPID web) != "+pid)
	h.Reaches("Done", 2)
	h.Sh("grep -r 'by hand' /var/lib/mcagent/overwritten; test $(stat -c %U /etc/data/a) = nobody")
	h.Sh("echo again >/etc/web.conf")
	h.Await("the back-off", "mcagent status | grep 'changed again after 1 repair'")

	h.Sh("echo b >/etc/guarded")
	h.Reaches("Degraded", 2)
	h.putConfig(files.With("/etc/data/b", "b"))
	h.Await("the block", "mcagent status | grep 'guarded was changed by hand'")
	h.Sh("printf a >/etc/guarded")
	h.Reaches("Done", 3)
}

// BenchmarkIdle measures a daemon that manages 1,000 files.
func BenchmarkIdle(b *testing.B) {
	h := start(b, nil, "")
	files := conf("one")
	for i := range 1000 {
		files[fmt.Sprintf("/etc/data/%d/%d", i/100, i)] = strings.Repeat(fmt.Sprintf("%7d\n", i), 128)
	}
	h.putConfig(files)
	h.Reaches("Done", 2)
	proc := "/proc/" + h.Property("mcagent.service", "MainPID")
	number := func(script string) (n float64) {
		if _, err := fmt.Sscan(h.Sh(script), &n); err != nil {
			b.Fatal(err)
		}
		return n
	}
	cpu := func() float64 {
		return number("cat " + proc + `/task/*/schedstat | awk '{n += $1} END {printf "%.0f", n}'`)
	}

	// The watcher has a reader for each file.
	h.addService("reader", "Type=oneshot\nExecStart=sh -c 'cat /etc/data/*/* >/dev/null; sleep 1'")
	h.Run("systemctl", "start", "reader")
	h.Await("the record", "grep -q /etc/data/9/999 /var/lib/mcagent/readers.json")

	const span = time.Minute
	time.Sleep(time.Second)
	before := cpu()
	time.Sleep(span)
	b.ReportMetric(100*(cpu()-before)/float64(span), "%core")
	memory := func() float64 { return number("awk '/RssAnon/ {print $2}' "+proc+"/status") / 1024 }
	b.ReportMetric(memory(), "MiB-anonymous")

	// The first part of the storm uses up the watcher's allowance for a burst.
	h.addService("storm", "ExecStart=sh -c 'while :; do cat /etc/data/*/* >/dev/null; done'")
	h.Run("systemctl", "start", "storm")
	time.Sleep(span / 6)
	before = cpu()
	time.Sleep(span / 3)
	b.ReportMetric(100*(cpu()-before)/float64(span/3), "%core-in-storm")
	b.ReportMetric(memory(), "MiB-in-storm")
	h.Run("systemctl", "stop", "storm")

	b.ReportMetric(number(`start=$(date +%s%N); echo x >/etc/data/5/500
		until grep -q '"drifted"' /var/lib/mcagent/daemon.json; do sleep 0.005; done; echo $(($(date +%s%N) - start))`)/1e6, "ms-to-see-drift")
}
