package bench

import (
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
	"time"
)

// samples are the times that one operation took.
type samples []time.Duration

// measure times count runs of operation, each after a pause that is not timed.
func measure(count int, pause time.Duration, operation func()) (s samples) {
	for range count {
		time.Sleep(pause)
		s = append(s, timed(operation))
	}
	return s
}

func timed(operation func()) time.Duration {
	start := time.Now()
	operation()
	return time.Since(start)
}

func (s samples) percentile(p int) time.Duration {
	return slices.Sorted(slices.Values(s))[min(len(s)*p/100, len(s)-1)]
}

func (s samples) p50() time.Duration { return s.percentile(50) }

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

// table prints figures with what they are to be compared to.
type table struct{ *tabwriter.Writer }

func newTable(title string) table {
	t := table{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	fmt.Fprintf(t, "\n%s\tp50\tp99\t\n", title)
	return t
}

func (t table) times(name string, s samples, remark string) {
	fmt.Fprintf(t, "  %s\t%s\t%s\t%s\n", name, milliseconds(s.p50()), milliseconds(s.percentile(99)), remark)
}

func (t table) figure(name, value, remark string) {
	fmt.Fprintf(t, "  %s\t%s\t\t%s\n", name, value, remark)
}

func (s samples) against(baseline samples, name string) string {
	return fmt.Sprintf("%.2f times %s", float64(s.p50())/float64(baseline.p50()), name)
}
