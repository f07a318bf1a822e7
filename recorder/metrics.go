package recorder

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/stepwind/stepwind/recorder/internal/metrics"
)

// Metrics returns the recorder's own registry, to which a caller may add collectors.
func (r *Recorder) Metrics() *prometheus.Registry { return r.parts.Metrics.Registry }

// CountFailure adds a request that failed to the metrics.
func (r *Recorder) CountFailure(err error) { r.parts.Metrics.Failed(metrics.API, metrics.Reason(err)) }
