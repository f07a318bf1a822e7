package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/recorder/demo"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

func (a *app) demoCommand() *cobra.Command {
	var flags sandboxFlags
	var noWhy bool
	command := &cobra.Command{
		Use:   "demo",
		Short: "Record a failing agent and a branch that passes, then look at both",
		Long: `Record a small agent that breaks a project, then bring it back as it was before its mistake
and give it a hint. Then have "stepwind why" find the mistake by experiment. The model is a script, so it needs
no key. The TUI opens on the result; with no terminal, the log, the diff and the chart are printed.`,
		Example: `  stepwind demo
  stepwind demo --backend qemu`,
		Args: takes(),
		RunE: with(a.client, func(command *cobra.Command, _ []string, c *client.Client) error {
			progress := demo.Progress{Notice: a.say, Story: a.tellStory, Step: a.tellStep}
			record := demo.RecordAndExplain
			if noWhy {
				record = demo.Record
			}
			recorded, err := record(command.Context(), c, flags.local, flags.request, progress)
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(recorded)
			}
			return a.presentDemo(command.Context(), recorded)
		}),
	}
	command.Flags().BoolVar(&noWhy, "no-why", false, "leave out the experiment, which takes most of the time")
	flags.addMachineTo(command.Flags())
	return command
}

func (a *app) tellStory(text string) {
	p := page{colour: useColour(a.stderr)}
	fmt.Fprintf(a.stderr, "\n%s\n", p.paint(bold, termtext.Line(text)))
}

func (a *app) tellStep(step jsonview.Step, showOutput bool) {
	p := page{colour: useColour(a.stderr)}
	mark := p.paint(green, "ok  ")
	if step.Summary().Failed {
		mark = p.paint(red, "FAIL")
	}
	fmt.Fprintf(a.stderr, "%3d  %s  %s\n", step.Step, mark, termtext.Fit(termtext.Line(diffview.OneLine(step.Command)), 68))
	if showOutput {
		for _, line := range termtext.Lines([]byte(strings.TrimSpace(step.Stdout)), false) {
			fmt.Fprintf(a.stderr, "           %s\n", p.paint(dim, line))
		}
	}
}

func (a *app) presentDemo(ctx context.Context, recorded demo.Recorded) error {
	if a.interactive() {
		if err := a.presentWhy(recorded); err != nil {
			return err
		}
		return a.open(ctx, fmt.Sprintf("%s@%d", recorded.Failed, recorded.Mistake))
	}
	fmt.Fprintln(a.stderr)
	if err := a.log(recorded.Failed, true); err != nil {
		return err
	}
	fmt.Fprintln(a.stdout)
	flags := diffFlags{noPager: true}
	flags.report.Context = textdiff.DefaultContext
	if err := a.diff(ctx, []string{recorded.Failed, recorded.Passed}, flags); err != nil {
		return err
	}
	return a.presentWhy(recorded)
}

func (a *app) presentWhy(recorded demo.Recorded) error {
	_, failed, err := a.resolve(recorded.Failed)
	if err != nil || recorded.Why == nil {
		return err
	}
	fmt.Fprintln(a.stdout)
	return a.printResult(failed.Session, *recorded.Why)
}
