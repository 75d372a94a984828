package daemon

import (
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/klog/v2"

	"github.com/mcagent/mcagent/pkg/internal/daemon/contact"
	"github.com/mcagent/mcagent/pkg/internal/daemon/settings"
	"github.com/mcagent/mcagent/pkg/internal/executor"
	"github.com/mcagent/mcagent/pkg/internal/version"
)

// metrics serves the last report. No label holds a path or an error: any local user can read them.
type metrics struct {
	registry *prometheus.Registry
	attempts *prometheus.CounterVec
	repairs  prometheus.Counter

	address string
	server  *http.Server

	last   atomic.Pointer[snapshot]
	outage atomic.Pointer[contact.Outage]
}

type snapshot struct {
	Report
	committed executor.Record
}

func newMetrics() *metrics {
	m := &metrics{
		registry: prometheus.NewRegistry(),
		attempts: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "mcagent_attempts_total", Help: "Attempts that have ended, by result.",
		}, []string{"result"}),
		repairs: prometheus.NewCounter(prometheus.CounterOpts{Name: "mcagent_repairs_total", Help: "Drifted changes that were repaired."}),
	}
	m.last.Store(new(snapshot))
	m.outage.Store(new(contact.Outage))
	m.attempts.WithLabelValues("done")
	m.attempts.WithLabelValues("failed")
	m.registry.MustRegister(m.attempts, m.repairs, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	gauge := func(name, help string, labels prometheus.Labels, value func(snapshot) float64) {
		opts := prometheus.GaugeOpts{Name: "mcagent_" + name, Help: help, ConstLabels: labels}
		m.registry.MustRegister(prometheus.NewGaugeFunc(opts, func() float64 { return value(*m.last.Load()) }))
	}
	flag := func(name, help string, labels prometheus.Labels, on func(snapshot) bool) {
		gauge(name, help, labels, func(s snapshot) float64 {
			if on(s) {
				return 1
			}
			return 0
		})
	}
	for _, state := range []executor.State{executor.StateDone, executor.StateWorking, executor.StateDegraded, executor.StateUnreconcilable} {
		flag("state", "1 for the state that the host is in.", prometheus.Labels{"state": string(state)}, func(s snapshot) bool { return s.State == state })
	}
	flag("build_info", "Always 1.", prometheus.Labels{"version": version.String()}, func(snapshot) bool { return true })
	flag("waiting", "1 while a target waits.", nil, func(s snapshot) bool { return s.State == executor.StateWorking && s.Waiting != "" })
	flag("reboot_pending", "1 while an update needs a reboot.", nil, func(s snapshot) bool { return s.Rebooting })
	flag("gave_up", "1 if the target is tried no more.", nil, func(s snapshot) bool { return s.GaveUp })
	flag("held", "1 while a local change holds the host.", nil, func(s snapshot) bool { return s.Held })
	flag("observe_only", "1 if the daemon does not act.", nil, func(s snapshot) bool { return s.ObserveOnly })
	gauge("generation", "The committed generation.", nil, func(s snapshot) float64 { return float64(s.committed.Generation) })
	gauge("failed_attempts", "Failed attempts at the present target.", nil, func(s snapshot) float64 { return float64(s.Attempts) })
	gauge("drifted_changes", "Changes made by hand.", nil, func(s snapshot) float64 { return float64(s.Drifted) })
	gauge("generation_timestamp_seconds", "When the generation was applied.", nil, func(s snapshot) float64 { return seconds(s.committed.Time) })
	gauge("next_attempt_timestamp_seconds", "When the back-off ends, or 0.", nil, func(s snapshot) float64 { return seconds(s.NextAttempt) })
	gauge("reboot_wanted_timestamp_seconds", "Since when a reboot is required or requested, or 0.", nil, func(s snapshot) float64 { return seconds(s.Reboot.wantedSince()) })
	flag("reboot_flag_stuck", "1 while a flag asks for a reboot that has not cleared it.", nil, func(s snapshot) bool { return s.Reboot.Stuck != "" })
	gauge("source_unreachable_timestamp_seconds", "Since when the source is out of reach, or 0.", nil, func(snapshot) float64 { return seconds(m.outage.Load().Since) })
	return m
}

func seconds(t time.Time) float64 { return float64(max(0, t.Unix())) }

func (m *metrics) handler(alive func() bool) http.Handler {
	mux := http.NewServeMux()
	// A compressor would take more memory than all else that an idle daemon holds.
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: 4}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if alive() {
			fmt.Fprintln(w, "ok")
		} else {
			http.Error(w, "stuck", http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		state := m.last.Load().State
		if state != executor.StateDone {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprintln(w, state)
	})
	return mux
}

// serve moves the endpoints to an address.
func (m *metrics) serve(address string, alive func() bool) error {
	if m.server != nil && address == m.address {
		return nil
	}
	if m.close(); address == settings.Off {
		return nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("cannot serve metrics: %w", err)
	}
	const timeout = 30 * time.Second
	server := &http.Server{Handler: m.handler(alive), ReadTimeout: timeout, WriteTimeout: timeout, IdleTimeout: 4 * timeout}
	m.address, m.server = address, server
	klog.InfoS("Serving metrics and health", "address", listener.Addr().String())
	go func() { _ = server.Serve(listener) }()
	return nil
}

func (m *metrics) close() {
	if m.server != nil {
		_ = m.server.Close()
		m.server = nil
	}
}
