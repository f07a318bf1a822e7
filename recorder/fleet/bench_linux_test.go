package fleet_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/fleet"
	"github.com/stepwind/stepwind/recorder/fleet/internal/protocol"
	"github.com/stepwind/stepwind/vmm/vmmtest"
)

// thinking is the time that a model takes between two steps. In it the snapshot is stored and uploaded.
const thinking = 600 * time.Millisecond

// smallFleet is one recorder and one gateway as processes, with gVisor and a directory for the bucket.
type smallFleet struct {
	user
	recorder, gateway *podProcess
	bucket            string
}

func newSmallFleet(b *testing.B, recorderFlags ...string) smallFleet {
	f, program := smallFleet{bucket: b.TempDir()}, filepath.Join(vmmtest.Programs(b), "stepwind")
	env := []string{"KUBECONFIG=" + newLeaseServer(b).kubeconfig(b, "any"), fleet.KeyVariable + "=" + testKey, "STEPWIND_TOKEN=" + testToken}
	f.recorder = startPod(b, env, program, append([]string{"recorder", "--name=only", "--remote", f.bucket}, recorderFlags...)...)
	f.gateway = startPod(b, env, program, "gateway", "--remote", f.bucket)
	f.user = connect(b, "http://"+f.gateway.address)
	return f
}

// BenchmarkGateway times a small step that is sent straight to its recorder, through a gateway, and through one to a durable recorder, in turn.
func BenchmarkGateway(b *testing.B) {
	usual, durable := newSmallFleet(b), newSmallFleet(b, "--durable")
	usual.create("small", "true")
	durable.create("small", "true")
	secure, err := protocol.TLS(testKey)
	require.NoError(b, err)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: secure}}
	urls := []string{"https://" + usual.recorder.address, usual.url, durable.url}
	times := make([][]time.Duration, len(urls))
	for round := range 60 {
		for n := range urls {
			i := (round + n) % len(urls)
			request, err := http.NewRequest(http.MethodPost, urls[i]+"/v1/sessions/small/exec", strings.NewReader(`{"code": "echo . >> notes"}`))
			require.NoError(b, err)
			request.Header = http.Header{"Authorization": {"Bearer " + testToken}, protocol.OwnHeader: {"small"}}
			time.Sleep(thinking)
			started := time.Now()
			response, err := client.Do(request)
			require.NoError(b, err)
			body, err := io.ReadAll(response.Body)
			times[i] = append(times[i], time.Since(started))
			require.NoError(b, errors.Join(err, response.Body.Close()))
			require.Equal(b, http.StatusOK, response.StatusCode, "%s", body)
		}
	}
	median := func(i int) float64 { return slices.Sorted(slices.Values(times[i]))[len(times[i])/2].Seconds() * 1000 }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(0), "direct-ms")
	b.ReportMetric(median(1), "gateway-ms")
	b.ReportMetric(median(1)/median(0), "gateway/direct")
	b.ReportMetric(median(2), "durable-ms")
}

// cost is what a small fleet has spent. The recorder's time includes that of its machines that have ended.
type cost struct{ recorderSeconds, gatewaySeconds, bytes, packs float64 }

func (f smallFleet) cost(b *testing.B) (c cost) {
	c.recorderSeconds, c.gatewaySeconds = cpuSeconds(b, f.recorder), cpuSeconds(b, f.gateway)
	require.NoError(b, filepath.Walk(filepath.Join(f.bucket, "packs"), func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			c.bytes, c.packs = c.bytes+float64(info.Size()), c.packs+1
		}
		return err
	}))
	return c
}

func cpuSeconds(b *testing.B, p *podProcess) (seconds float64) {
	const ticksPerSecond = 100
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.Process.Pid))
	require.NoError(b, err)
	for _, field := range strings.Fields(string(stat))[13:17] {
		var ticks float64
		_, _ = fmt.Sscan(field, &ticks)
		seconds += ticks / ticksPerSecond
	}
	return seconds
}

// BenchmarkRun measures what a run and each of its steps cost a fleet, from runs of one step and of 51.
func BenchmarkRun(b *testing.B) {
	const steps = 50
	f := newSmallFleet(b)
	record := func(name string, more int) cost {
		f.create(name)
		for i := range more + 1 {
			code := fmt.Sprintf("import json; rows = [{'n': n} for n in range(2000)]; open('out.json', 'w').write(json.dumps(rows[%d:]))", i)
			_, err := f.Exec(b.Context(), name, api.NewExec("python", code, 0), api.Listener{})
			require.NoError(b, err)
			time.Sleep(thinking)
		}
		_, err := f.Stop(b.Context(), name)
		require.NoError(b, err)
		return f.cost(b)
	}
	start, short, whole := record("first", 0), record("short", 0), record("long", steps)
	report := func(unit string, scale float64, of func(cost) float64) {
		b.ReportMetric((of(short)-of(start))*scale, unit+"/run")
		b.ReportMetric((of(whole)-2*of(short)+of(start))*scale/steps, unit+"/step")
	}
	b.ReportMetric(0, "ns/op")
	report("recorder-cpu-ms", 1000, func(c cost) float64 { return c.recorderSeconds })
	report("gateway-cpu-ms", 1000, func(c cost) float64 { return c.gatewaySeconds })
	report("bucket-KiB", 1.0/1024, func(c cost) float64 { return c.bytes })
	report("packs", 1, func(c cost) float64 { return c.packs })
	entry, err := os.Stat(filepath.Join(f.bucket, "sessions", "long@live"))
	require.NoError(b, err)
	b.ReportMetric(float64(entry.Size())/1024, "entry-KiB")

	started := time.Now()
	require.Len(b, f.commands("long"), steps+1)
	b.ReportMetric(time.Since(started).Seconds()*1000, "first-read-ms")
	b.ReportMetric(f.cost(b).gatewaySeconds*1000-whole.gatewaySeconds*1000, "first-read-cpu-ms")
	require.Zero(b, f.recorder.end(syscall.SIGTERM))
}
