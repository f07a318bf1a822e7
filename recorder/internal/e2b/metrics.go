package e2b

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

const maxSamples = 720

type sample struct {
	at time.Time
	guest.Usage
	cpuPercent float64
}

// metrics takes a sample when it is asked, since sampling all the time would keep every machine busy.
func metrics(w http.ResponseWriter, r *http.Request, c call, _ struct{}) error {
	config := c.session.Config
	if c.session.Sandbox.State == sessions.SandboxRunning {
		m, err := c.machine(r.Context())
		if err != nil {
			return err
		}
		next := sample{at: time.Now()}
		if next.Usage, err = m.Guest.Usage(r.Context()); err != nil {
			return err
		}
		c.mu.Lock()
		last := sample{at: c.session.Created}
		if len(c.samples) > 0 {
			last = c.samples[len(c.samples)-1]
		}
		if passed := next.at.Sub(last.at); passed > 0 {
			next.cpuPercent = min(max(100*float64(next.CPU-last.CPU)/float64(passed)/float64(config.CPUs), 0), 100)
		}
		c.samples = append(c.samples[max(len(c.samples)-maxSamples+1, 0):], next)
		c.mu.Unlock()
	}
	start, _ := strconv.ParseInt(r.URL.Query().Get("start"), 10, 64) // each bound is optional
	end, noEnd := strconv.ParseInt(r.URL.Query().Get("end"), 10, 64)
	c.mu.Lock()
	samples := slices.Clone(c.samples)
	c.mu.Unlock()
	listed := []object{}
	for _, s := range samples {
		if s.at.Unix() >= start && (noEnd != nil || s.at.Unix() <= end) {
			listed = append(listed, object{
				"timestamp": s.at.UTC(), "timestampUnix": s.at.Unix(), "cpuCount": config.CPUs, "cpuUsedPct": s.cpuPercent,
				"memUsed": s.MemoryUsed, "memCache": s.MemoryCache, "memTotal": config.Memory, "diskUsed": s.Disk, "diskTotal": config.Disk,
			})
		}
	}
	return reply(w, http.StatusOK, listed)
}
