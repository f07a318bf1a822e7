package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/report"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

func (a *app) showCommand() *cobra.Command {
	var paging jsonview.Page
	var processes bool
	command := &cobra.Command{
		Use:   "show REF",
		Short: "Show a step: its command, output and trace",
		Example: `  stepwind show fix@4
  stepwind show fix@4 --processes
  stepwind show fix --json | jq -r .stdout
  stepwind show fix@3 --offset 1000 --limit 500`,
		Args:              takes("REF"),
		ValidArgsFunction: a.completeRefs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if paging.Offset < 0 || paging.Limit < 1 {
				return usagef("--offset must not be negative, and --limit must be at least 1")
			}
			reader, at, err := a.resolve(args[0])
			if err != nil {
				return err
			}
			view, err := jsonview.NewStep(reader, at.Step, paging)
			if err != nil {
				return err
			}
			called, err := sessions.SubAgents(reader, at.Session)
			if err != nil {
				return err
			}
			for _, session := range called[at.Step.Number] {
				view.SubAgents = append(view.SubAgents, session.Name)
			}
			if err := a.print(view, func(p *page) { p.step(at, view) }); err != nil || a.json {
				return err
			}
			trace, err := at.Step.LoadTrace(reader)
			switch {
			case err != nil:
				return err
			case processes && !trace.HasCommands:
				a.sayf("the processes of %s were not recorded", at)
			}
			if !at.Step.HasFiles {
				return a.printEdits(command.Context(), reader, trace)
			}
			return a.printText(func(p *page) { p.processes(trace, at.String(), processes) })
		},
	}
	command.Flags().BoolVar(&processes, "processes", false, "unfold the whole tree of the step's processes")
	command.Flags().IntVar(&paging.Offset, "offset", 0, "skip this many entries of each file list")
	command.Flags().IntVar(&paging.Limit, "limit", jsonview.DefaultLimit, "show at most this many entries of each file list")
	return command
}

// printEdits shows an imported step's changes, which `diff` and `patch` cannot, as it has no file tree.
func (a *app) printEdits(ctx context.Context, reader sessions.Reader, trace sessions.Trace) error {
	for _, change := range trace.Files {
		diff, err := textdiff.CompareFiles(ctx, reader, change.Before, change.After)
		if err != nil {
			return err
		}
		title, view := termtext.Line(change.Path), textdiff.NewView(diff, textdiff.Layout{Context: textdiff.DefaultContext})
		if change.Excerpt {
			title += " (only the part that the transcript shows)"
		}
		look := a.fitReport(report.Options{})
		lines := view.Render(textdiff.Window{Width: look.Width, Height: view.Len(), Wrap: true, Theme: look.Theme})
		if err := a.printText(func(p *page) { p.linef("\n%s\n%s", p.paint(bold, title), strings.Join(lines, "\n")) }); err != nil {
			return err
		}
	}
	return nil
}

func (p *page) step(at sessions.Position, view jsonview.Step) {
	step := at.Step
	facts := table{{"step", p.paint(bold, at.String()) + "  " + p.paint(dim, step.ID)}}
	add := func(name, value string) {
		if value != "" {
			facts = append(facts, []string{name, value})
		}
	}
	add("tags", termtext.Line(strings.Join(step.Tags, ", ")))
	if step.Kind != sessions.KindStart {
		add("exit", p.exit(jsonview.Summarize(step)))
	}
	if !step.Started.IsZero() {
		add("started", step.Started.Local().Format(time.DateTime))
	}
	add("took", duration(step.Record))
	add("cwd", termtext.Line(step.Dir))
	add("tool", termtext.Line(step.Call.Tool))
	add("sub-agent", termtext.Line(step.Call.SubAgent))
	add("sub-agents", strings.Join(view.SubAgents, ", "))
	add("model", termtext.Line(step.Agent.Model))
	for _, view := range step.Shared {
		add("shared", termtext.Line(view.Path+": "+view.Use().Label()))
	}
	add("snapshot", string(step.Snapshot)+", "+termtext.Bytes(view.StoredBytes)+" stored")
	for _, row := range facts {
		row[0] = p.paint(dim, row[0])
	}
	p.table(facts)
	p.notes("", step)

	shown := ""
	if step.Shown != nil {
		shown = cmp.Or(*step.Shown, "(nothing)")
	}
	for _, section := range []struct{ title, text string }{
		{"prompt", step.Agent.Prompt}, {"reasoning", step.Agent.Reasoning}, {cmp.Or(step.Lang, string(step.Kind)), step.Command},
		{"stdout", view.Stdout}, {"stderr", view.Stderr}, {"output of background jobs", view.Background},
		{"figures", figures(view.Results)}, {"shown to the model", shown}, {"reply", step.Agent.Reply},
	} {
		p.section(section.title, section.text)
	}
	trace := view.Trace
	if step.Counts.Changed()+step.Counts.Read+len(trace.ProcessesStarted)+len(trace.ProcessesEnded)+len(trace.PortsOpened)+len(trace.PortsClosed)+len(trace.Requests)+len(trace.Shared) > 0 {
		p.linef("\n%s", p.paint(bold, "trace"))
		p.trace("  ", trace, at.String())
	}
}

// figures lists a step's images. Its other results are in its output.
func figures(results []jsonview.Result) string {
	var list strings.Builder
	for i, result := range results {
		if result.Type == sessions.ResultImage {
			fmt.Fprintf(&list, "%d×%d PNG, %s: .results[%d].png_base64 with --json\n", result.Width, result.Height, termtext.Bytes(int64(len(result.PNG))), i)
		}
	}
	return list.String()
}

func (p *page) section(title, text string) {
	if text != "" {
		p.linef("\n%s", p.paint(bold, termtext.Line(title)))
		for _, line := range termtext.Lines([]byte(text), p.colour) {
			p.linef("  %s", line)
		}
	}
}
