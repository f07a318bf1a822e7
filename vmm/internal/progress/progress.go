// Package progress reports on long copies.
package progress

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

const interval = 3 * time.Second

// Meter counts the bytes written to it, and says how far it is every few seconds.
type Meter struct {
	label       string
	done, total int64
	notify      func(string)
	last        time.Time
}

// Start announces a copy. The total is zero or less if unknown, and notify may be nil.
func Start(notify func(string), label string, total int64) *Meter {
	if notify == nil {
		notify = func(string) {}
	}
	notify(label)
	return &Meter{label: label, total: total, notify: notify, last: time.Now()}
}

func (m *Meter) Write(p []byte) (int, error) {
	m.Add(int64(len(p)))
	return len(p), nil
}

// Add counts bytes, or takes them back if n is negative.
func (m *Meter) Add(n int64) {
	if m.done += n; time.Since(m.last) >= interval {
		m.last = time.Now()
		message := fmt.Sprintf("%s: %s", m.label, humanize.IBytes(uint64(m.done)))
		if m.total > 0 {
			message += " of " + humanize.IBytes(uint64(m.total))
		}
		m.notify(message)
	}
}
