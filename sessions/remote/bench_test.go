package remote_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions/remote"
	"github.com/stepwind/stepwind/sessions/sessionstest"
)

// BenchmarkSurvey measures what it costs a gateway to know of one more session, in a directory of 1,000 with 50 steps each.
func BenchmarkSurvey(b *testing.B) {
	const count = 1000
	fleet, err := remote.OpenFleet(b.Context(), b.TempDir(), fleetKey, remote.Listener{})
	require.NoError(b, err)
	s := sessionstest.Open(b)
	sessionstest.Create(b, s, "first", many("file", 50)...)
	for i := range count {
		name := fmt.Sprint("run-", i)
		sessionstest.Branch(b, s, "first", name)
		_, err := fleet.NewFeed(s, name, remote.Owner{ID: "any"}).Upload(b.Context(), remote.UploadOptions{})
		require.NoError(b, err)
	}
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	survey, before, started := new(remote.Survey), heap(), time.Now()
	all, err := fleet.All(b.Context(), survey)
	require.NoError(b, err)
	require.Len(b, all, count)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(time.Since(started).Microseconds())/count, "µs/session")
	b.ReportMetric((heap()-before)/count/1024, "KiB/session")
	runtime.KeepAlive([]any{survey, all})
}
