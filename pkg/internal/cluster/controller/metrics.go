package controller

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
	"github.com/mcagent/mcagent/pkg/internal/cluster/admin"
	"github.com/mcagent/mcagent/pkg/internal/poolmetrics"
)

// Metrics is what a controller shows to Prometheus. Only the leader shows the pools,
// so that a standby doubles no count and keeps no alert firing.
type Metrics struct {
	term atomic.Pointer[leadership]
}

// leadership is one term, from when the controller has read the cluster.
type leadership struct {
	ended   func() error
	objects func() *cluster.Objects
}

var leaderMetric = prometheus.NewDesc("mcagent_controller_leader", "1 while this controller leads, and has read the cluster.", nil, nil)

// Collector reads the watched objects at each scrape, and makes no request.
func (m *Metrics) Collector() prometheus.Collector {
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		var leads float64
		if term := m.term.Load(); term != nil && term.ended() == nil {
			leads = 1
			poolmetrics.Collect(admin.StatusOf(term.objects(), time.Now()), out)
		}
		out <- prometheus.MustNewConstMetric(leaderMetric, prometheus.GaugeValue, leads)
	})
}
