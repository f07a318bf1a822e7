package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions/bundle"
	"github.com/stepwind/stepwind/sessions/importer"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

func (a *app) importCommand() *cobra.Command {
	var options importer.Options
	var bundles bundle.Archive
	var results string
	var labels []string
	var files bool
	command := &cobra.Command{
		Use:   "import [FILE|DIR|-]...",
		Short: "Turn an agent's transcript, or a bundle, into sessions",
		Long: `Read transcripts from Claude Code, Codex, Gemini CLI, SWE-agent, mini-swe-agent, OpenHands,
OpenCode, Copilot CLI, pi, Aider, Inspect, ATIF or BunkerVM, with one step per tool call. It also
reads lists of OpenAI or Anthropic messages, OpenTelemetry spans and shell scripts. Importing a file
again adds only what is new. With no argument, it offers the recent runs in the agents' usual folders.

A file from "stepwind bundle" is verified, and refused whole if any of it is damaged.`,
		Example: `  stepwind import
  stepwind import run.traj.json --name failed
  stepwind import trajectories/ --results report.json
  claude -p "Fix the test" --output-format stream-json --verbose | stepwind import - --name fix`,
		RunE: func(command *cobra.Command, paths []string) (err error) {
			ctx := command.Context()
			if options.Labels, err = parsePairs("label", labels); err != nil {
				return err
			}
			if results != "" {
				if options.Results, err = importer.ReadResults(ctx, results); err != nil {
					return err
				}
			}
			if len(paths) == 0 {
				if paths, err = a.offerRecent(ctx); len(paths) == 0 {
					return err
				}
			}
			report, err := a.importFiles(ctx, paths, options, bundles)
			if err != nil {
				return err
			}
			if files {
				return a.printFiles(report.Files)
			}
			return a.printImported(report)
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Name, "name", "", "the session's `NAME`, or a prefix if there are several (default from the file's)")
	flags.BoolVar(&bundles.Trust, "trust", false, "trust a bundle's memory snapshots, so that restoring them needs no --trust")
	flags.StringVar(&options.Format, "format", "", "read it as this `FORMAT`: "+strings.Join(importer.Formats(), ", ")+" (default by its contents)")
	flags.StringVar(&results, "results", "", "attach verdicts from this SWE-bench or Harbor report `FILE`, or a folder of them")
	flags.BoolVar(&files, "files", false, "list what became of each file, in place of the sessions")
	flags.StringArrayVar(&labels, "label", nil, "label the sessions, as `KEY=VALUE`; repeatable")
	_ = command.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(importer.Formats(), cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return command
}

// importFiles imports and prints the warnings. It returns at least one session, or an error.
func (a *app) importFiles(ctx context.Context, paths []string, options importer.Options, bundles bundle.Archive) (importer.Report, error) {
	into, err := a.recordings()
	if err != nil {
		return importer.Report{}, err
	}
	progress, done := a.importProgress()
	options.Stdin, options.Progress = a.stdin, progress
	report, err := into.Import(ctx, paths, options, bundles)
	done()
	for _, warning := range report.Warnings {
		a.say("warning: " + warning)
	}
	return report, err
}

// importNamedFiles imports the arguments that are files and not refs, and returns refs for them all.
// A lone file or folder of several runs gives none, which stands for the list of sessions.
func (a *app) importNamedFiles(ctx context.Context, args []string) (refs []string, err error) {
	for _, arg := range args {
		_, errStat := os.Stat(arg)
		if _, _, err := a.resolve(arg); err == nil || errStat != nil && !strings.Contains(arg, "/") {
			refs = append(refs, arg)
			continue
		}
		report, err := a.importFiles(ctx, []string{arg}, importer.Options{}, bundle.Archive{})
		if err != nil {
			return nil, err
		}
		first := report.Sessions[0].ID
		runs := slices.DeleteFunc(report.Sessions, func(s importer.Imported) bool {
			return s.ID != first && s.Origin != nil && (s.Origin.Caller != "" || s.Origin.Rewound)
		})
		switch {
		case len(runs) == 1:
			a.sayf("imported %s as %s", arg, runs[0].Name)
			refs = append(refs, runs[0].Name)
		case len(args) > 1:
			return nil, fmt.Errorf("%s holds %d runs, now imported: pick two from `stepwind list`", arg, len(runs))
		}
	}
	return refs, nil
}

func (a *app) printImported(report importer.Report) error {
	views := make([]api.ImportedSession, len(report.Sessions))
	for i, session := range report.Sessions {
		views[i] = api.ImportedSession{Session: jsonview.NewSession(session.Session), Existed: session.Existed, StepsAdded: session.Added}
	}
	err := a.print(views, func(p *page) {
		rows := p.headings("NAME", "STEPS", "IMPORTED", "AGENT", "VERDICT", "ENDING", "TASK")
		for _, s := range views {
			status := "new"
			if s.Existed && s.StepsAdded > 0 {
				status = fmt.Sprint(s.StepsAdded, " more")
			} else if s.Existed {
				status = "up to date"
			}
			rows = append(rows, []string{p.paint(bold, s.Name), fmt.Sprint(s.Steps), status, termtext.Line(s.Labels["agent"]), cmp.Or(s.Verdict, "-"), cmp.Or(p.ending(s.Session), "-"), gist(s.Task)})
		}
		p.table(rows)
	})
	a.sayTotals(report)
	if err == nil && !a.json && len(views) > 0 && isTerminal(a.stderr) {
		next := "give it real files and snapshots with `stepwind rerun %[1]s --name NAME`"
		if views[0].Backend != "" {
			next = "go on from its files with `stepwind restore %[1]s --files-only`"
		}
		a.sayf("look at it with `stepwind open %s`, or "+next, views[0].Name)
	}
	return err
}

// gist returns the start of a long text, safe and on one line.
func gist(text string) string {
	const cells = 80
	return termtext.Fit(termtext.Line(strings.Join(strings.Fields(text[:min(len(text), 16*cells)]), " ")), cells)
}

// offerRecent lists the recent runs. On a terminal it asks which to import.
func (a *app) offerRecent(ctx context.Context) ([]string, error) {
	const offered = 20
	found := importer.Recent(ctx, offered)
	if len(found) == 0 && !a.json {
		return nil, usagef("there are no transcripts in the agents' usual folders: name one, as in `stepwind import FILE`")
	}
	asks := !a.json && a.interactive()
	err := a.print(found, func(p *page) {
		rows := p.headings("#", "AGENT", "CHANGED", "IN", "TASK")
		if !asks {
			rows = p.headings("#", "AGENT", "CHANGED", "FILE", "TASK")
		}
		for i, run := range found {
			place := run.Path
			if asks {
				place = termtext.Fit(termtext.Line(run.WorkDir), 32)
			}
			rows = append(rows, []string{fmt.Sprint(i + 1), run.Format, humanize.Time(run.Modified), termtext.Line(place), gist(run.Task)})
		}
		p.table(rows)
	})
	if err != nil || !asks {
		if err == nil && !a.json {
			a.say("import one with `stepwind import FILE`")
		}
		return nil, err
	}

	answer, err := a.ask(ctx, "Import which? Give numbers, or nothing to leave: ")
	if err != nil {
		return nil, err
	}
	return choose(found, answer)
}

func choose(found []importer.Found, answer string) (paths []string, err error) {
	for _, word := range strings.Fields(strings.ReplaceAll(answer, ",", " ")) {
		number, err := strconv.Atoi(word)
		if err != nil || number < 1 || number > len(found) {
			return nil, fmt.Errorf("%q is not a number from 1 to %d", word, len(found))
		}
		paths = append(paths, found[number-1].Path)
	}
	return paths, nil
}

func (a *app) exportATIF(ref string) error {
	reader, at, err := a.resolve(ref)
	if err != nil {
		return err
	}
	session := at.Session
	if !at.IsHead() {
		session.Head, session.Steps, session.Verdict = at.Step.ID, at.Step.Number, nil
	}
	out := guestWriter(a.stdout)
	return cmp.Or(importer.ExportATIF(out, reader, session), out.Close())
}
