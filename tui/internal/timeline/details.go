package timeline

import (
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/stepwind/stepwind/diffview/processview"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/testrun"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/preview"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// maxRequests bounds the network requests that are listed.
const maxRequests = 500

// foldedCommand is the width that a folded tree gives to the arguments of a process that did not fail.
const foldedCommand = 60

// details writes what the step pane shows besides the command and its output.
type details struct {
	env   *app.Env
	at    sessions.Position
	trace sessions.Trace
	tests testrun.Result
	lines ui.Lines
	// allProcesses unfolds the tree of them.
	allProcesses bool
}

func (d *details) field(name string, ink ui.Ink, text string) {
	if len(text) > preview.MaxProse {
		text = text[:preview.MaxProse] + "…"
	}
	d.lines.Field(d.env.Theme.Muted.Paint(termtext.Pad(name, 10)), ink, strings.TrimSpace(text))
}

// before returns what goes between the command and its output.
func (d details) before() ui.Lines {
	t, step := d.env.Theme, d.at.Step
	if step.Kind == sessions.KindStart {
		d.lines = d.env.Facts(d.at.Session)
	}
	for _, finding := range step.Findings {
		d.lines.Field(t.Warn.Paint("⚑ "), t.Warn, finding.String())
	}
	for _, notice := range append(step.Notices[:len(step.Notices):len(step.Notices)], step.SnapshotNote) {
		d.lines.Field(t.Warn.Paint("! "), t.Warn, notice)
	}
	d.lines = append(d.lines, d.env.FlagLines(d.at.Session.ID, &step)...)
	d.field("decision", t.Warn, step.Decision.String())
	if len(step.Tags) > 0 {
		d.lines.Field(t.Note.Paint("@ "), t.Note, strings.Join(step.Tags, ", "))
	}
	for _, note := range step.Notes {
		d.lines.Field(t.Note.Paint("✎ "), t.Note, note.Text[:min(len(note.Text), preview.MaxProse)])
	}
	d.lines = append(d.lines, preview.Tests(*t, d.tests)...)
	if len(d.lines) > 0 {
		d.lines.Gap()
	}
	return d.lines
}

// after returns what follows the output.
func (d details) after() ui.Lines {
	t, step := d.env.Theme, d.at.Step
	d.processes()
	d.running("started", t.Good, d.trace.Started)
	d.running("ended", t.Bad, d.trace.Ended)
	d.requests()
	d.shared()
	if step.Dir != d.at.Session.Config.WorkDir {
		d.field("directory", "", termtext.Line(step.Dir))
	}
	for i := range d.env.Catalog.All {
		if called := &d.env.Catalog.All[i]; called.Origin != nil && called.Origin.Caller == d.at.Session.ID && called.Origin.CallerStep == step.Number {
			d.field("sub-agent", t.Accent, called.Name)
		}
	}
	if step.Shown != nil {
		d.field("shown", t.Muted, *step.Shown)
	}
	d.lines = append(d.lines, preview.Reply(*t, step.Agent.Reply)...)
	d.field("model", t.Muted, usage(step.Agent))
	if len(d.lines) == 0 {
		return nil
	}
	return append(ui.Lines{{}}, d.lines...)
}

func (d *details) processes() {
	t, label := d.env.Theme, "ran"
	rows, folded := processview.Rows(d.trace, d.allProcesses)
	if folded {
		rows = append(rows, processview.Row{Remark: keys.Processes.String() + " unfolds all processes"})
	}
	for _, row := range rows {
		command, ink := row.Command, t.Muted
		if row.Failed {
			ink = t.Bad
		} else if !d.allProcesses {
			command = termtext.Fit(command, foldedCommand)
		}
		d.lines = append(d.lines, ui.Line{Gutter: t.Muted.Paint(termtext.Pad(label, 10) + row.Rails), Text: ui.Join("  ", command, ink.Paint(row.Remark)), Flow: ui.Prose})
		label = ""
	}
}

func (d *details) running(verb string, ink ui.Ink, running sessions.Running) {
	for _, process := range running.Processes {
		d.field(verb, ink, fmt.Sprintf("%s (pid %d)", ui.Summary(process.Command), process.PID))
	}
	verb = map[string]string{"started": "listening", "ended": "closed"}[verb]
	for _, port := range running.Ports {
		d.field(verb, ink, port.Protocol+" "+net.JoinHostPort(port.Address, strconv.Itoa(port.Number)))
	}
}

func (d *details) requests() {
	t, listed := d.env.Theme, d.trace.Requests[:min(len(d.trace.Requests), maxRequests)]
	for _, request := range listed {
		ink, outcome := t.Bad, request.Outcome()
		if request.Allowed && request.Reason == "" {
			ink, outcome = "", outcome+", "+termtext.Bytes(request.Received)
		}
		d.field("request", ink, termtext.Line(request.Target()+" ("+outcome+")"))
	}
	if more := len(d.trace.Requests) - len(listed) + d.trace.RequestsOmitted; more > 0 {
		d.field("request", t.Muted, fmt.Sprintf("and %d more", more))
	}
}

// shared gives the version of the one file that a tool used, or else of each space.
func (d *details) shared() {
	if uses := d.trace.Shared; len(uses) == 1 {
		d.field(map[bool]string{false: "saw", true: "wrote"}[uses[0].Wrote], "", termtext.Line(uses[0].Path+" ("+uses[0].Label()+")"))
		return
	}
	for _, view := range d.at.Step.Shared {
		d.field("shared", d.env.Theme.Muted, termtext.Line(view.Path+" ("+view.Use().Label()+")"))
	}
}

func usage(agent sessions.Agent) string {
	text := agent.Model
	if agent.InputTokens+agent.OutputTokens > 0 {
		text = ui.Join(", ", text, fmt.Sprintf("%d tokens in, %d out", agent.InputTokens, agent.OutputTokens))
	}
	if agent.CostUSD > 0 {
		text = ui.Join(", ", text, fmt.Sprintf("$%.4f", agent.CostUSD))
	}
	return text
}
