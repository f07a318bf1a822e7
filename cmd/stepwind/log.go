package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// logTraceLimit is how many entries of each list `log --trace` shows for a step.
const logTraceLimit = 20

// findingsLimit is how many of a step's findings are printed.
const findingsLimit = 10

func (a *app) logCommand() *cobra.Command {
	var withTrace, brief bool
	command := &cobra.Command{
		Use:   "log SESSION",
		Short: "List a session's steps",
		Long: `List a session's steps, or those up to a ref. FILES counts the paths that a step
created (+), modified (~), deleted (-) and renamed (>).`,
		Example: `  stepwind log fix
  stepwind log fix --trace
  stepwind log fix --json | jq '.steps[] | select(.exit_code != 0) | .command'`,
		Args:              takes("SESSION"),
		ValidArgsFunction: a.completeRefs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if brief && a.json {
				return a.logSummary(args[0])
			}
			return a.log(args[0], withTrace)
		},
	}
	command.Flags().BoolVar(&withTrace, "trace", false, "show the files, processes and ports of each step")
	command.Flags().BoolVar(&brief, "summary", false, "with --json, leave out each step's output and trace")
	command.MarkFlagsMutuallyExclusive("trace", "summary")
	return command
}

func (a *app) log(ref string, withTrace bool) error {
	reader, at, err := a.resolve(ref)
	if err != nil {
		return err
	}
	session := at.Session
	session.Head, session.Steps = at.Step.ID, at.Step.Number
	if a.json {
		log, err := jsonview.NewLog(reader, session)
		if err != nil {
			return err
		}
		return a.printJSON(log)
	}
	steps, err := reader.Steps(session.Head, 1, session.Steps)
	if err != nil {
		return err
	}
	traces := make([]jsonview.Trace, len(steps))
	for i := 0; withTrace && i < len(steps); i++ {
		if traces[i], err = jsonview.NewTrace(reader, steps[i].Record, jsonview.Page{Limit: logTraceLimit}); err != nil {
			return err
		}
	}
	return a.printText(func(p *page) {
		p.sessionHeading(session)
		if len(steps) == 0 {
			return
		}
		rows := p.headings("STEP", "EXIT", "TIME", "FILES", "COMMAND")
		for _, step := range steps {
			summary := jsonview.Summarize(step)
			rows = append(rows, []string{fmt.Sprintf("%4d", step.Number), p.exit(summary), duration(step.Record), p.counts(summary.Totals), p.command(summary)})
		}
		for i, line := range p.lines(rows) {
			if p.linef("%s", line); i > 0 {
				p.notes("      ", steps[i-1])
				p.trace("      ", traces[i-1], session.Ref(i))
			}
		}
	})
}

func (a *app) logSummary(ref string) error {
	reader, at, err := a.resolve(ref)
	if err != nil {
		return err
	}
	at.Session.Head, at.Session.Steps = at.Step.ID, at.Step.Number
	timeline, err := jsonview.NewTimeline(reader, at.Session, 1, at.Step.Number)
	if err != nil {
		return err
	}
	return a.printJSON(timeline)
}

func (p *page) sessionHeading(session sessions.Session) {
	facts := []string{termtext.Count(session.Steps, "step")}
	if session.Config.Backend != "" {
		facts = append(facts, termtext.Line(session.Config.Backend+" on "+session.Config.Image))
	}
	if session.Verdict != nil {
		facts = append(facts, "marked "+p.outcome(jsonview.NewSession(session)))
	}
	p.linef("%s: %s", p.paint(bold, session.Name), strings.Join(facts, ", "))
	if session.Task != "" {
		p.table(table{{"Task:", gist(session.Task)}})
	}
	p.runEnd(jsonview.NewSession(session))
}

func (p *page) exit(step jsonview.Summary) string {
	text := "?"
	switch {
	case step.TimedOut:
		text = "timeout"
	case step.Interrupted:
		text = "interrupted"
	case step.Refused:
		text = "refused"
	case step.ExitCode != nil:
		text = fmt.Sprint(*step.ExitCode)
	case step.Failed:
		text = "failed"
	case step.Kind == string(sessions.KindMessage):
		text = ""
	}
	if step.Failed {
		return p.paint(red, text)
	}
	return text
}

func duration(step sessions.Record) string {
	if step.Duration == 0 {
		return ""
	}
	return termtext.Duration(step.Duration)
}

func (p *page) counts(counts jsonview.Totals) string {
	var parts []string
	for op, count := range []int{counts.Created, counts.Modified, counts.Deleted, counts.Renamed} {
		if count > 0 {
			parts = append(parts, p.paint(opStyles[op], fmt.Sprint(opSigns[op], count)))
		}
	}
	return strings.Join(parts, " ")
}

func (p *page) command(step jsonview.Summary) string {
	var labels []string
	for _, tag := range step.Tags {
		labels = append(labels, p.paint(yellow, "@"+termtext.Line(tag)))
	}
	if step.SubAgent != "" {
		labels = append(labels, p.paint(cyan, "["+termtext.Line(step.SubAgent)+"]"))
	}
	if lang := cmp.Or(step.Lang, "sh"); lang != "sh" {
		labels = append(labels, p.paint(dim, termtext.Line(lang)+":"))
	}
	return strings.Join(append(labels, termtext.Line(diffview.OneLine(exact(step.Command, step.CommandBase64)))), " ")
}

// notes prints what people and the recorder have said about a step.
func (p *page) notes(indent string, step sessions.Step) {
	for _, note := range step.Notes {
		p.linef("%s%s %s", indent, p.paint(yellow, "note:"), termtext.Line(note.Text))
	}
	if decision := step.Decision.String(); decision != "" {
		p.linef("%s%s %s", indent, p.paint(yellow, "breakpoint:"), termtext.Fit(termtext.Line(decision), 500))
	}
	for i, finding := range step.Findings {
		if i == findingsLimit {
			p.linef("%s%s %d more, which `show --json` lists", indent, p.paint(red, "flagged:"), len(step.Findings)-i)
			break
		}
		p.linef("%s%s %s", indent, p.paint(red, "flagged:"), termtext.Line(finding.String()))
	}
	for _, notice := range step.Notices {
		p.linef("%s%s %s", indent, p.paint(yellow, "notice:"), termtext.Line(notice))
	}
	if step.SnapshotNote != "" {
		p.linef("%s%s %s", indent, p.paint(yellow, "files only:"), termtext.Line(step.SnapshotNote))
	}
}
