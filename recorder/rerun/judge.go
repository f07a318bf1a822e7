package rerun

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/replay"
)

// judge compares a new step with the one that it repeats.
func (p *player) judge(step *Step, item item, action replay.Action, id string) error {
	now, err := p.Reader.Step(id)
	if err != nil {
		return err
	}
	was, view := item.Step, sessions.Masked(p.Reader, sessions.MaskAll)
	step.Notices = now.Notices
	isScript := item.Session.Origin != nil && item.Session.Origin.Format == "script"
	switch {
	case isScript || action.Background || was.Call.Unfinished:
		if step.Status = Ran; now.Failed() {
			step.Detail = withCause(ending(now.Record), view, now)
		}
		return nil
	case endedOtherwise(was.Record, now.Record):
		step.Status, step.Detail = Departed, withCause(ending(now.Record)+", but was "+ending(was.Record), view, now)
		return nil
	case was.Kind != sessions.KindExec || len(action.Edits) > 0:
		return nil // tools word their replies in their own ways
	}
	same, err := diffview.SameOutput(p.Reader, item.Position, sessions.Position{Session: p.session, Step: now})
	if err != nil || same {
		return err
	}
	then, errThen := printed(view, was)
	output, errNow := printed(view, now)
	if !framed(was.Record, then, output) || now.Failed() && !was.Failed() {
		step.Status, step.Detail = OtherOutput, contrast(then, output)
		if now.Failed() && !was.Failed() { // the source does not say how it ended
			step.Detail = withCause(ending(now.Record), view, now)
		}
	}
	return cmp.Or(errThen, errNow)
}

// endedOtherwise does not count what the source leaves unknown.
func endedOtherwise(was, now sessions.Record) bool {
	switch {
	case cutShort(was) || cutShort(now):
		return cutShort(was) != cutShort(now)
	case was.ExitCode != nil && now.ExitCode != nil:
		return *was.ExitCode != *now.ExitCode
	}
	return was.Failed() != now.Failed() && (was.Failed() || was.Kind != sessions.KindExec)
}

func ending(step sessions.Record) string {
	switch {
	case step.ExitCode != nil || cutShort(step):
		return diffview.Exit(step)
	case step.Failed():
		return "a failure"
	case step.Kind == sessions.KindExec:
		return "not cut short"
	}
	return "a success"
}

func printed(reader sessions.Reader, step sessions.Step) (string, error) {
	stdout, errOut := step.Output.Stdout.Read(reader)
	stderr, errErr := step.Output.Stderr.Read(reader)
	return strings.TrimSpace(string(stdout) + string(stderr)), cmp.Or(errOut, errErr)
}

// framed reports whether the transcript has the new output in the agent's own dress: with
// a terminal's prompt and echo, without the line that submits, or as a remark that there was none.
func framed(was sessions.Record, then, now string) bool {
	isScreen := was.Call.Tool == "bash_command" && was.ExitCode == nil
	marker, submission, _ := strings.Cut(now, "\n")
	isSubmission := strings.HasSuffix(marker, "_FINAL_OUTPUT") && was.ExitCode == nil
	return isScreen && strings.Contains(then, now) || isSubmission && strings.TrimSpace(submission) == then ||
		now == "" && strings.Contains(then, "did not produce any output")
}

// contrast quotes the first line in which two outputs differ.
func contrast(then, now string) string {
	quote := func(line string) string {
		if line == "" {
			return "nothing"
		}
		return fmt.Sprintf("%.60q", line)
	}
	for {
		lineThen, restThen, _ := strings.Cut(then, "\n")
		lineNow, restNow, _ := strings.Cut(now, "\n")
		if lineThen != lineNow || restThen == "" && restNow == "" {
			return "printed " + quote(lineNow) + " in place of " + quote(lineThen)
		}
		then, now = restThen, restNow
	}
}

// withCause adds the last line that a failed step printed, which usually says why.
func withCause(detail string, reader sessions.Reader, step sessions.Step) string {
	const longest = 200
	stream := step.Output.Stderr
	if stream.Data.Size == 0 {
		stream = step.Output.Stdout
	}
	text, _ := stream.Read(reader) // it is only a hint
	text = bytes.TrimSpace(text)
	text = text[bytes.LastIndexByte(text, '\n')+1:]
	if len(text) == 0 || !step.Failed() {
		return detail
	}
	return detail + ": " + string(bytes.ToValidUTF8(text[:min(len(text), longest)], nil))
}
