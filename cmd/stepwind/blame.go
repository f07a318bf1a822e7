package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

func (a *app) blameCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "blame REF PATH",
		Short: "Show the step that wrote each line of a file",
		Long: `Show the step that wrote each line of a file as it was at REF, across renames. Step 0 is the
workspace as it was copied in, and a dash marks a line that no recorded step wrote.`,
		Example: `  stepwind blame fix src/app.py
  stepwind blame fix@12 /etc/nginx/nginx.conf | grep listen
  stepwind blame fix src/app.py --json | jq '.lines[41].step'`,
		Args:              takes("REF", "PATH"),
		ValidArgsFunction: a.completeRefs(1),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			blamed, err := api.BlameRoute.Call(command.Context(), c, args[0], api.Blame{Path: args[1], Reveal: a.masking.reveal}, a.notices())
			if err != nil {
				return err
			}
			if blamed.Notice != "" {
				a.say(blamed.Notice)
			}
			return a.print(blamed, func(p *page) { p.blame(blamed) })
		}),
	}
}

func (p *page) blame(blamed jsonview.Blame) {
	const commandWidth = 28
	rows, commands := p.headings("STEP", "COMMAND", "PROGRAM", "LINE", ""), map[int]string{}
	for _, step := range blamed.Steps {
		commands[step.Step] = termtext.Fit(termtext.Line(cmp.Or(diffview.OneLine(exact(step.Command, step.CommandBase64)), "(start)")), commandWidth)
	}
	for _, line := range blamed.Lines {
		step, command := "   -", ""
		if line.Step != nil {
			step, command = fmt.Sprintf("%4d", *line.Step), commands[*line.Step]
			if *line.Step > 0 {
				step = p.paint(yellow, step)
			}
		}
		text := termtext.Line(strings.ReplaceAll(exact(line.Text, line.TextBase64), "\t", "    "))
		rows = append(rows, []string{step, p.paint(dim, command), termtext.Fit(termtext.Line(line.Program), commandWidth/2), p.paint(dim, fmt.Sprintf("%4d", line.Line)), text})
	}
	if !slices.ContainsFunc(blamed.Lines, func(line jsonview.BlameLine) bool { return line.Program != "" }) {
		rows[0][2] = "" // a column with nothing in it takes no room
	}
	p.width = 0 // a file's lines are never cut
	p.table(rows)
}
