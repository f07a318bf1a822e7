package gateway

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/stepwind/stepwind/recorder/fleet/internal/cluster"
	recordermetrics "github.com/stepwind/stepwind/recorder/internal/metrics"
)

type metrics struct {
	registry *prometheus.Registry
	errors   *prometheus.CounterVec
}

func (g *gateway) newMetrics() metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	gauge := func(name, help string, read func() float64) {
		promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, read)
	}
	sum := func(of func(cluster.Recorder) int) func() float64 {
		return func() (total float64) {
			all, _ := g.view.Recorders()
			for _, r := range all {
				total += float64(of(r))
			}
			return total
		}
	}
	gauge("stepwind_fleet_recorders", "Recorders in the fleet.", sum(func(cluster.Recorder) int { return 1 }))
	gauge("stepwind_fleet_machines", "Sessions' machines on all recorders, with those that are starting.", sum(func(r cluster.Recorder) int { return r.Machines }))
	gauge("stepwind_fleet_capacity", "How many machines the recorders may have between them.", sum(func(r cluster.Recorder) int { return r.Capacity }))
	gauge("stepwind_fleet_queued_sessions", "New sessions that wait for room at this gateway.", func() float64 { return float64(g.queue.waiting.Load()) })
	return metrics{registry, promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "stepwind_errors_total", Help: "Failures, by where they happened and why.", ConstLabels: prometheus.Labels{"source": "gateway"},
	}, []string{"reason"})}
}

func (m metrics) failed(err error) { m.errors.WithLabelValues(recordermetrics.Reason(err)).Inc() }
