package app

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// Result says in a word or two how a step ended.
func Result(step sessions.Record) string {
	switch {
	case step.Kind == sessions.KindStart, step.Kind == sessions.KindMessage && step.ExitCode == nil:
		return ""
	case step.Call.Unfinished && !step.Failed():
		return "unfinished"
	}
	return cmp.Or(diffview.Exit(step), "exit unknown")
}

// Node returns a step's symbol in a graph, and the ink of its result.
func Node(t *ui.Theme, step sessions.Record) (symbol string, ink ui.Ink) {
	switch {
	case step.Failed():
		return "✗", t.Bad
	case step.ExitCode == nil:
		return "○", t.Muted
	}
	return "●", t.Good
}

// Command returns a step's command as one safe line. Some agents begin every
// command by going to the same directory, which would be all that a narrow row shows.
func Command(t *ui.Theme, step sessions.Record) string {
	if step.Kind == sessions.KindStart {
		return t.Muted.Paint("start")
	}
	command := ui.Summary(strings.TrimPrefix(step.Command, "cd "+step.Dir+" && "))
	if step.Kind == sessions.KindMessage {
		command = t.Muted.Paint(command)
	}
	if step.Call.SubAgent != "" {
		return t.Accent.Paint("["+ui.Summary(step.Call.SubAgent)+"] ") + command
	}
	return command
}

// Effects sums a step up for the end of its row: its failure, and the files that it changed.
func Effects(t *ui.Theme, step sessions.Record) string {
	failure := ""
	if step.Failed() {
		failure = t.Bad.Paint(Result(step))
	}
	return ui.Join(" ", Counts(t, step.Counts), failure)
}

// Counts returns file counts such as +1 ~2 -3.
func Counts(t *ui.Theme, c sessions.Counts) string {
	count := func(ink ui.Ink, sign string, n int) string {
		switch {
		case n == 0:
			return ""
		case n >= 10_000:
			return ink.Paintf("%s%dk", sign, n/1000)
		}
		return ink.Paint(sign + strconv.Itoa(n))
	}
	return ui.Join(" ", count(t.Good, "+", c.Created), count(t.Warn, "~", c.Modified+c.Renamed), count(t.Bad, "-", c.Deleted))
}

// Outcome says how a session stands. Only a verdict counts as a pass or a fail.
func Outcome(t *ui.Theme, s sessions.Session) (text string, ink ui.Ink) {
	switch {
	case s.JudgedStep() != s.Steps:
		return fmt.Sprint(s.Verdict, " @", s.JudgedStep()), t.Warn
	case s.Verdict != nil && s.Verdict.Pass:
		return "✓ pass", t.Good.And(ui.Bold)
	case s.Verdict != nil:
		return "✗ fail", t.Bad.And(ui.Bold)
	case s.Ended().Abnormal():
		return "✗ " + termtext.Line(string(s.Ended().Kind)), t.Bad
	case s.LastExit == nil:
		return "", ""
	case *s.LastExit == 0:
		return "exit 0", t.Muted
	}
	return fmt.Sprintf("✗ exit %d", *s.LastExit), t.Bad
}

// Badge returns a session's outcome, painted.
func Badge(t *ui.Theme, s sessions.Session) string {
	text, ink := Outcome(t, s)
	return ink.Paint(text)
}

// Machine says what the machine of the session with an ID is doing, if it has one.
func (e *Env) Machine(id string) string {
	switch {
	case e.Catalog.Breakpoints(id).Held != nil:
		return e.Theme.Warn.And(ui.Bold).Paint("! held")
	case e.Catalog.Running(id) != nil:
		return e.Theme.Warn.Paint(ui.Spinner() + " running")
	case e.Catalog.Breakpoints(id).Pause != nil:
		return e.Theme.Warn.Paint("○ paused")
	case e.Catalog.Live(id):
		return e.Theme.Accent.Paint("● live")
	}
	return ""
}

// Age says how long ago something was, in at most four cells.
func Age(then time.Time) string {
	const day = 24 * time.Hour
	switch age := time.Since(then); {
	case age < time.Minute:
		return "now"
	case age < time.Hour:
		return fmt.Sprintf("%dm", age/time.Minute)
	case age < 2*day:
		return fmt.Sprintf("%dh", age/time.Hour)
	default:
		return fmt.Sprintf("%dd", age/day)
	}
}
