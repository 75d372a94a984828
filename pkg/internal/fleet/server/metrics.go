package server

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mcagent/mcagent/pkg/internal/fleet/wire"
	"github.com/mcagent/mcagent/pkg/internal/poolmetrics"
)

// traffic counts what has gone over the streams.
type traffic struct {
	manifests, blobs, bytes, refusals atomic.Int64
}

func (t *traffic) countRefusal(reason string) {
	if reason != "" {
		t.refusals.Add(1)
	}
}

// Collector returns the server's metrics. None has a series for each host, so
// their number does not grow with the fleet.
func (s *Server) Collector() prometheus.Collector { return prometheus.CollectorFunc(s.collect) }

func (s *Server) collect(out chan<- prometheus.Metric) {
	emit := func(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("mcagent_server_"+name, help, nil, labels), kind, value)
	}
	gauge := func(name, help string, value int, labels prometheus.Labels) {
		emit(prometheus.GaugeValue, name, help, float64(value), labels)
	}
	counter := func(name, help string, value *atomic.Int64) {
		emit(prometheus.CounterValue, name, help, float64(value.Load()), nil)
	}

	fleet := s.currentStatus()
	poolmetrics.Collect(fleet.Overview(), out)
	gauge("error", "1 while the server cannot use its directory or save its state.", oneIf(fleet.Error != ""), nil)
	for _, p := range fleet.Pools {
		pool := prometheus.Labels{"pool": p.Name}
		gauge("pool_hosts", "Hosts in the pool.", p.Hosts, pool)
		gauge("pool_updated_hosts", "Hosts that have the pool's config.", p.Updated, pool)
		gauge("pool_unavailable_hosts", "Hosts that take one of the pool's slots.", p.Unavailable, pool)
		gauge("pool_failed_hosts", "Hosts that failed, refused their manifest or are ahead of the server.", p.Failed, pool)
		gauge("pool_paused", "1 while the pool is paused.", oneIf(p.Paused), pool)
		gauge("pool_error", "1 while the pool cannot be rendered.", oneIf(p.Error != ""), pool)
	}
	connected, states := 0, map[wire.State]int{}
	for _, h := range fleet.Hosts {
		connected += oneIf(h.Connected)
		states[h.State]++
	}
	for _, state := range wire.States {
		gauge("hosts", "Hosts by state.", states[state], prometheus.Labels{"state": string(state)})
	}
	gauge("connected_hosts", "Hosts that hold a stream.", connected, nil)
	counter("sent_manifests_total", "Manifests sent.", &s.sent.manifests)
	counter("sent_blobs_total", "Blobs sent.", &s.sent.blobs)
	counter("sent_bytes_total", "Bytes in the manifests and blobs sent.", &s.sent.bytes)
	counter("nacks_total", "Responses that a host refused.", &s.sent.refusals)
	if s.opts.TLS != nil {
		expiry := float64(s.opts.TLS.Certificate().NotAfter.Unix())
		emit(prometheus.GaugeValue, "certificate_expiry_timestamp_seconds", "When the server's certificate expires.", expiry, nil)
	}
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}
