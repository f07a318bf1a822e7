package main

import (
	"bytes"
	"context"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/postmortem"
	"github.com/stepwind/stepwind/sessions"
)

func (a *app) reportCommand() *cobra.Command {
	var steps, html string
	command := &cobra.Command{
		Use:   "report REF [REF]",
		Short: "Write a postmortem for someone who does not have Stepwind",
		Long: `Print Markdown to paste into an issue: the task, the verdict, the noted and tagged steps with
their reasoning, output and diffs, the final patch, and how to reopen the run. With two
refs it is their comparison. Secrets and credentials are always masked.

--html writes one page instead, with the whole timeline to browse and search.`,
		Example: `  stepwind note fix@6 'This is where the database goes' && stepwind report fix
  stepwind report fix --steps 4..7
  stepwind report fix retry --html report.html`,
		Args:              takes("REF", "[REF]"),
		ValidArgsFunction: a.completeRefs(2),
		RunE: func(command *cobra.Command, args []string) error {
			for name, value := range map[string]string{"steps": steps, "html": html} {
				if command.Flags().Changed(name) && value == "" {
					return usagef("--%s is empty", name)
				}
			}
			return a.postmortem(command.Context(), args, steps, html)
		},
	}
	command.Flags().StringVar(&steps, "steps", "", "report only the steps `A..B`, by number or tag; either end may be left out")
	command.Flags().StringVar(&html, "html", "", "write a self-contained page to `FILE`, or to standard output for -")
	return command
}

func (a *app) postmortem(ctx context.Context, refs []string, steps, html string) error {
	if html == "-" && a.json {
		return usagef("--html - and --json both need standard output")
	}
	reader, at, err := a.resolveAll(refs)
	if err != nil {
		return err
	}
	options := postmortem.Options{Timeline: html != ""}
	if steps != "" {
		if options.Steps, err = stepRange(reader, at, steps); err != nil {
			return err
		}
	}
	report, err := postmortem.New(ctx, reader, at, options)
	if err != nil {
		return err
	}
	switch {
	case html == "-":
		return report.HTML(a.stdout)
	case html != "":
		var page bytes.Buffer
		if err := report.HTML(&page); err != nil {
			return err
		}
		if err := os.WriteFile(html, page.Bytes(), 0o644); err != nil {
			return err
		}
		return a.report(report, "wrote %s", html)
	case a.json:
		return a.printJSON(report)
	}
	_, err = io.WriteString(a.stdout, report.Markdown())
	return err
}

// stepRange reads A..B, A.., ..B or A. Of two runs, the longer gives the ends their meaning.
func stepRange(reader sessions.Reader, runs []sessions.Position, text string) (*postmortem.Range, error) {
	longer := runs[0]
	if last := runs[len(runs)-1]; last.Step.Number > longer.Step.Number {
		longer = last
	}
	first, last, isRange := strings.Cut(text, "..")
	if !isRange {
		last = first
	}
	ends := [...]int{0, longer.Step.Number}
	for i, end := range [...]string{first, last} {
		if end = strings.TrimSpace(end); end == "" {
			continue
		}
		at, err := sessions.Resolve(reader, longer.Session.Name+"@"+end)
		if err != nil {
			return nil, usagef("--steps takes A..B, as in 4..7: %v", err)
		}
		ends[i] = at.Step.Number
	}
	return &postmortem.Range{First: ends[0], Last: ends[1]}, nil
}
