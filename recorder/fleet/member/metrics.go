package member

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics are what a fleet's recorder adds to those of any other.
type metrics struct {
	bytes, failures, losses prometheus.Counter
	seconds                 prometheus.Histogram
}

func (m *member) newMetrics() metrics {
	with := promauto.With(m.recorder.Metrics())
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "stepwind_owned_sessions", Help: "Sessions that this recorder owns."}, func() float64 { return float64(len(m.holdings())) })
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "stepwind_upload_lag_seconds", Help: "The age of the oldest change whose upload has yet to start, or has failed."}, func() (lag float64) {
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, h := range m.held {
			if !h.changed.IsZero() {
				lag = max(lag, time.Since(h.changed).Seconds())
			}
		}
		return lag
	})
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return metrics{
		bytes:    counter("stepwind_uploaded_bytes_total", "Bytes of packs sent to the bucket."),
		failures: counter("stepwind_upload_failures_total", "Uploads that failed."),
		losses:   counter("stepwind_recovered_sessions_total", "Sessions taken over from a recorder that was lost."),
		seconds:  with.NewHistogram(prometheus.HistogramOpts{Name: "stepwind_upload_seconds", Help: "Time to upload what had changed in a session."}),
	}
}

func (m metrics) uploaded(bytes int64, took time.Duration) {
	m.bytes.Add(float64(bytes))
	m.seconds.Observe(took.Seconds())
}
