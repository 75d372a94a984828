package metrics

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/klog/v2"

	"github.com/mcagent/mcagent/pkg/internal/daemon/settings"
	"github.com/mcagent/mcagent/pkg/internal/executor"
)

// Server has the endpoints /metrics, /healthz and /readyz. Only one goroutine may call Listen and Close.
type Server struct {
	Counters
	http.Handler
	// servers is indexed by address.
	servers map[string]*http.Server
}

// New returns a server that listens nowhere yet. Any goroutine may call the two functions.
func New(host func() Host, alive func() bool) *Server {
	registry, counters := newRegistry(host)
	mux := http.NewServeMux()
	// A compressor would take more memory than all else that an idle daemon holds.
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: 4}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if alive() {
			fmt.Fprintln(w, "ok")
		} else {
			http.Error(w, "stuck", http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		state := host().State
		if state != executor.StateDone {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprintln(w, state)
	})
	return &Server{Counters: counters, Handler: mux, servers: map[string]*http.Server{}}
}

// Listen moves the endpoints to a list of addresses with commas between, or to none
// with settings.Off. It serves those that it can, and tries the others at the next call.
func (s *Server) Listen(list string) error {
	addresses := strings.Split(list, ",")
	for address, server := range s.servers {
		if !slices.Contains(addresses, address) {
			_ = server.Close()
			delete(s.servers, address)
		}
	}
	var errs []error
	for _, address := range addresses {
		// To the kernel, an empty address would mean all interfaces.
		if address == settings.Off || address == "" || s.servers[address] != nil {
			continue
		}
		listener, err := net.Listen("tcp", address)
		if err != nil {
			errs = append(errs, fmt.Errorf("cannot serve metrics: %w", err))
			continue
		}
		const timeout = 30 * time.Second
		server := &http.Server{Handler: s.Handler, ReadTimeout: timeout, WriteTimeout: timeout, IdleTimeout: 4 * timeout}
		s.servers[address] = server
		klog.InfoS("Serving metrics and health", "address", listener.Addr().String())
		go func() { _ = server.Serve(listener) }()
	}
	return errors.Join(errs...)
}

// Close stops listening.
func (s *Server) Close() { _ = s.Listen(settings.Off) }
