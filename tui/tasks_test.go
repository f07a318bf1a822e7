package tui

import (
	"fmt"
	"strings"
	"testing"

	"github.com/charmbracelet/colorprofile"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/stepwind/stepwind/diffview/tasks"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
)

// graded has two models' runs of so many tasks. In turn, both pass, only large passes, both fail, and small is not graded.
func graded(t testing.TB, count int, task string) *store.Store {
	s := sessionstest.Open(t)
	batch := s.Batch()
	defer batch.Close()
	var writes []func(*store.Tx) (sessions.Session, error)
	for i := range count {
		for model, results := range map[string]string{"large": "ppfp", "small": "pff?"} {
			details := sessions.Details{Task: task, Labels: map[string]string{"instance": fmt.Sprint("bug-", i), "model": model}}
			switch results[i%4] {
			case 'p':
				details.Verdict = &sessions.Verdict{Pass: true}
			case 'f':
				details.Verdict = &sessions.Verdict{Tests: &sessions.Tests{Failing: []string{fmt.Sprint("test_", i%4)}, Failed: 1}}
			}
			writes = append(writes, sessionstest.Imported(t, batch, fmt.Sprint(model, "-", i), details, "",
				step{Command: "ls " + model}, step{Command: "sed -i s/x/" + model + "/ app.py"}))
		}
	}
	require.NoError(t, batch.Commit(func(tx *store.Tx) (err error) {
		for i := 0; i < len(writes) && err == nil; i++ {
			_, err = writes[i](tx)
		}
		return err
	}))
	return s
}

func TestTableOfTasks(t *testing.T) {
	u := start(t, Options{Reader: graded(t, 4, "Make the failing test pass")}, 140, 40)
	for _, filter := range []string{"fail", "verdict=fail", "outcome=fail"} {
		u.press("/").answer(filter).sees("small-1", "large-2").misses("large-0", "small-3")
	}
	u.press("/").answer("pass").sees("large-3").misses("small-3", "small-1")

	u.press("T").sees("instance by model", "large 3/4 pass", "small 1/3 pass", "1 not graded", "only large passes: 1, both fail: 1", "could well be chance")
	u.sees("bug-1 ✓ pass ✗ fail", "bug-3 ✓ pass not graded", "2 failing tests test_2", "The grader saw test_1 fail for A")
	u.press("enter").sees("A small-1", "B large-1", "Their edits part at step 2", "difference 2 of 2").misses(", 0ms")
	u.press("esc f f").sees("bug-2", "1 of 4").misses("bug-1")
	u.press("esc /").answer("unknown").sees("bug-3", "large 3/4 pass").misses("bug-2")
	u.press("/").answer("model=small").sees("4 runs").misses("large")
	u.press("/").answer("model=tiny").sees("its values are large, small")
	u.press("esc 3 enter").sees("bug-2", "1 of 4")
	for _, size := range [][2]int{{80, 24}, {20, 6}} {
		u.resize(size[0], size[1])
	}
}

// BenchmarkTasks goes from opening the store's sessions to a frame that shows the table. Each task's text is as long as SWE-bench's.
func BenchmarkTasks(b *testing.B) {
	s := graded(b, 2500, strings.Repeat("The total is rounded the wrong way. ", 200))
	before := cpuTime(unix.CLOCK_PROCESS_CPUTIME_ID)
	for b.Loop() {
		m, err := newModel(b.Context(), Options{Reader: s, Tasks: tasks.Query{PairBy: "instance", GroupBy: "model"}}, colorprofile.TrueColor)
		require.NoError(b, err)
		for !strings.Contains(m.frame, "5000 runs") {
			m.Update(m.env.Loop.Wait())
		}
		m.env.Loop.Close()
	}
	b.ReportMetric((cpuTime(unix.CLOCK_PROCESS_CPUTIME_ID)-before).Seconds()*1000/float64(b.N), "cpu-ms/op")
}
