package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

func (a *app) historyCommand() *cobra.Command {
	var reads bool
	command := &cobra.Command{
		Use:   "history REF PATH",
		Short: "List the steps that touched a file, across renames",
		Long: `List the steps up to REF that changed a file, or anything in a directory. Renames are
followed. A relative PATH starts at the workspace, and no machine is booted.

A transcript does not show what its commands did to files, so for an imported run this
also lists the commands that name the path.`,
		Example: `  stepwind history fix src/app.py
  stepwind history fix@12 /etc --reads
  stepwind history fix app.db --json | jq '.steps[].step'`,
		Args:              takes("REF", "PATH"),
		ValidArgsFunction: a.completeRefs(1),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			request := api.History{Path: args[1], Reads: reads, Reveal: a.masking.reveal}
			if !a.json {
				request.Limit = logTraceLimit
			}
			history, err := api.HistoryRoute.Call(command.Context(), c, args[0], request, a.notices())
			if err != nil {
				return err
			}
			return a.printHistory(history)
		}),
	}
	command.Flags().BoolVar(&reads, "reads", false, "also list the steps that only read it")
	return command
}

func (a *app) printHistory(history jsonview.History) error {
	if history.UnknownSteps > 0 && !a.json {
		session, _, _ := strings.Cut(history.Ref, "@")
		defer a.sayf("the transcript does not show which files %s changed: `stepwind rerun %s --name NAME` finds out", termtext.Count(history.UnknownSteps, "step"), session)
	}
	switch {
	case len(history.Steps)+history.UnknownSteps == 0:
		return a.report(history, "no step up to %s touched %s", history.Ref, history.Path)
	case len(history.Steps)+len(history.Mentions) == 0:
		return a.report(history, "no step up to %s is known to have touched %s, and no command names it", history.Ref, history.Path)
	}
	return a.print(history, func(p *page) {
		if len(history.Steps) > 0 {
			p.history(history.Steps)
		}
		if len(history.Mentions) == 0 {
			return
		}
		p.linef("These commands name the path, and may have changed it:")
		mentions := make([]jsonview.Touch, len(history.Mentions))
		for i, step := range history.Mentions {
			mentions[i].Summary = step
		}
		p.history(mentions)
	})
}

func (p *page) history(touches []jsonview.Touch) {
	rows := p.headings("STEP", "EXIT", "COMMAND")
	for _, touch := range touches {
		row := []string{fmt.Sprintf("%4d", touch.Step), "", cmp.Or(p.command(touch.Summary), p.paint(dim, "(start)"))}
		if touch.Step > 0 {
			row[1] = p.exit(touch.Summary)
		}
		rows = append(rows, row)
	}
	lines := p.lines(rows)
	p.linef("%s", lines[0])
	for i, touch := range touches {
		more := touch.Trace.NextOffset > 0
		touch.Trace.NextOffset = 0 // show pages through the whole step, not through this part of it
		p.linef("%s", lines[i+1])
		p.trace("      ", touch.Trace, "")
		if all := touch.Trace.Totals; more {
			p.linef("      … of %s", termtext.Count(all.Created+all.Modified+all.Deleted+all.Renamed+all.Read, "path"))
		}
	}
}
