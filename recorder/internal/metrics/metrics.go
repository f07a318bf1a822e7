// Package metrics keeps a recorder's measurements for Prometheus. No label names a session or holds a guest's text.
package metrics

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/stepwind/stepwind/recorder/api"
)

// sizeLife is how long one measurement of the store answers scrapes, since it walks the store's folders.
const sizeLife = 30 * time.Second

// Source is where a failure happened.
type Source string

// The sources.
const (
	API      Source = "api"
	E2B      Source = "e2b"
	Recorder Source = "recorder"
)

// Set is one recorder's metrics. It is safe for concurrent use.
type Set struct {
	Registry *prometheus.Registry

	steps, overheads, waits, boots, restores prometheus.Histogram
	errors                                   *prometheus.CounterVec
}

// New returns a set with a registry of its own.
func New() *Set {
	s := &Set{Registry: prometheus.NewRegistry()}
	s.Registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	seconds := func(name, help string) prometheus.Histogram {
		return promauto.With(s.Registry).NewHistogram(prometheus.HistogramOpts{
			Name: name, Help: help, Buckets: []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300},
		})
	}
	s.steps = seconds("stepwind_step_seconds", "Time from the start of a step until it is stored, its command included.")
	s.overheads = seconds("stepwind_step_overhead_seconds", "The part of a step's time that is not its command's.")
	s.waits = seconds("stepwind_machine_wait_seconds", "Time that a starting machine waited for room.")
	s.boots = seconds("stepwind_boot_seconds", "Time to start a machine afresh, for a new session or from a step's files.")
	s.restores = seconds("stepwind_restore_seconds", "Time to start a machine from a step's memory.")
	s.errors = promauto.With(s.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "stepwind_errors_total", Help: "Failures, by where they happened and why.",
	}, []string{"source", "reason"})
	return s
}

// Levels read the recorder's state at each scrape.
type Levels struct {
	Machines, MaxMachines, PendingSnapshots func() int
	// StoreBytes may be slow.
	StoreBytes func() int64
}

// Watch adds the gauges.
func (s *Set) Watch(levels Levels) {
	gauge := func(name, help string, read func() float64) {
		promauto.With(s.Registry).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, read)
	}
	gauge("stepwind_machines", "Live machines, with forks and prepared ones.", func() float64 { return float64(levels.Machines()) })
	gauge("stepwind_max_machines", "How many machines may be live at once.", func() float64 { return float64(levels.MaxMachines()) })
	gauge("stepwind_pending_snapshots", "Steps whose memory is not stored yet.", func() float64 { return float64(levels.PendingSnapshots()) })
	var size struct {
		sync.Mutex
		bytes    int64
		measured time.Time
	}
	gauge("stepwind_store_bytes", "The store's size on disk, with its images and caches.", func() float64 {
		size.Lock()
		defer size.Unlock()
		if time.Since(size.measured) > sizeLife {
			size.bytes, size.measured = levels.StoreBytes(), time.Now()
		}
		return float64(size.bytes)
	})
}

// Stepped notes a stored step that took a total time, of which its command had a part.
func (s *Set) Stepped(total, command time.Duration) {
	s.steps.Observe(total.Seconds())
	s.overheads.Observe(max(total-command, 0).Seconds())
}

// Started notes a machine that took a total time to start, of which it waited for room for a part.
func (s *Set) Started(fromMemory bool, total, waited time.Duration) {
	s.waits.Observe(waited.Seconds())
	if fromMemory {
		s.restores.Observe((total - waited).Seconds())
	} else {
		s.boots.Observe((total - waited).Seconds())
	}
}

// Failed counts a failure. The reason must come from a fixed list.
func (s *Set) Failed(source Source, reason string) {
	s.errors.WithLabelValues(string(source), reason).Inc()
}

// Reason returns an error's api.Reason, or else its class.
func Reason(err error) string {
	if errors.Is(err, context.Canceled) {
		return "cancelled"
	}
	wire, _ := api.NewError(err)
	return cmp.Or(string(wire.Reason), wire.Code)
}
