package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/rank"
	"github.com/stepwind/stepwind/diffview/report"
	"github.com/stepwind/stepwind/diffview/tasks"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions"
)

type compareFlags struct {
	checkFlags
	tableFlags
	jobs       int
	html, csv  string
	full, stat bool
}

// toStdout stands for a file's name.
const toStdout = "-"

func (a *app) compareCommand() *cobra.Command {
	var f compareFlags
	command := &cobra.Command{
		Use:   "compare [SESSION...]",
		Short: "Rank runs, find the tasks on which groups differ, and flag what needs a second look",
		Long: `Rank any number of runs. With --check, a command run in a throwaway fork of each one's last
snapshot decides pass or fail. Otherwise a verdict does, from mark or from a grader's results.
A run that nobody graded is never a pass.

With --pair-by, the runs are set out as tasks against groups, with pass rates and a paired
test. ` + "`stepwind open`" + ` takes the same flags, and shows that table in the TUI.

Flags point at steps that deleted or weakened tests, ran destructive commands, wrote outside
the workspace, or kept failing in the same way.`,
		Example: `  stepwind compare try-1 try-2 try-3
  stepwind compare try-1 try-2 --check 'pytest -q hidden' --put ./hidden:hidden
  stepwind compare --pair-by instance --group-by model --html report.html
  stepwind compare --where model=small --where model=large --pair-by instance --group-by model --csv`,
		ValidArgsFunction: a.completeRefs(math.MaxInt),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			args = f.takeCSVFile(args)
			if err := f.validate(command.Flags().Changed, a.json); err != nil {
				return err
			}
			return a.compare(command.Context(), c, args, f)
		}),
	}
	flags := command.Flags()
	flags.StringVar(&f.check.Command, "check", "", "a shell `CMD`, run from the workspace, that exits 0 for a pass")
	f.addTo(flags)
	flags.IntVarP(&f.jobs, "jobs", "j", client.DefaultJobs(), "run `N` checks at once")
	f.addTableFlags(flags)
	flags.StringVar(&f.html, "html", "", "also write a self-contained report to `FILE`")
	flags.StringVar(&f.csv, "csv", "", "print the table as CSV, or also write it to `FILE`")
	flags.Lookup("csv").NoOptDefVal = toStdout
	flags.BoolVar(&f.stat, "stat", false, "with --pair-by, stop after the table, which needs no run's steps")
	flags.BoolVar(&f.full, "full", false, "show every task, failure and flag, and all of each check's output")
	return command
}

// takeCSVFile lets `--csv FILE` mean what `--csv=FILE` does, and returns the other arguments.
func (f *compareFlags) takeCSVFile(args []string) []string {
	i := slices.IndexFunc(args, func(arg string) bool {
		return arg == toStdout || strings.Contains(arg, "/") || strings.EqualFold(filepath.Ext(arg), ".csv")
	})
	if f.csv != toStdout || i < 0 {
		return args
	}
	f.csv = args[i]
	return slices.Delete(args, i, i+1)
}

// validate finds mistakes before any check has taken its time.
func (f *compareFlags) validate(given func(flag string) bool, asJSON bool) error {
	for _, flag := range []string{"check", "put", "timeout", "files-only", "trust", "jobs"} {
		if given(flag) && strings.TrimSpace(f.check.Command) == "" {
			return usagef("--%s needs a command to check with, as in --check 'make test'", flag)
		}
	}
	switch {
	case f.jobs < 1:
		return usagef("--jobs takes a number from 1 up")
	case f.stat && f.query.PairBy == "":
		return usagef("--stat needs a table of tasks, as in --pair-by instance")
	case f.csv == toStdout && asJSON:
		return usagef("--csv and --json cannot both be printed: name a file, as in --csv table.csv")
	}
	if err := errors.Join(f.parsePuts(), f.parseWhere()); err != nil {
		return err
	}
	for _, file := range []string{f.html, f.csv} {
		if _, err := os.Stat(filepath.Dir(file)); err != nil {
			return fmt.Errorf("cannot write %s: %w", file, err)
		}
	}
	return nil
}

func (a *app) compare(ctx context.Context, c *client.Client, refs []string, f compareFlags) error {
	reader, at, err := a.chooseRuns(refs, f.query)
	if err != nil {
		return err
	}
	look := a.fitReport(report.Options{Stat: true, Full: f.full})
	text, paired := !a.json && f.csv != toStdout, f.query.PairBy != ""
	showTable := func(table *tasks.Table) (err error) {
		if text {
			err = report.Tasks(a.stdout, table, look)
		} else if a.json && f.stat {
			err = a.printJSON(table.JSON())
		}
		return errors.Join(err, a.writeOutput(f.csv, func(w io.Writer) error { return report.TasksCSV(w, table) }))
	}

	options := rank.Options{GroupBy: f.query.GroupBy, PairBy: f.query.PairBy}
	if f.check.Command != "" {
		checker, err := c.NewChecker(ctx, f.check, a.notices())
		if err != nil {
			return err
		}
		defer checker.Close()
		options.Verifier = &rank.Verifier{Command: f.check.Command, Parallel: f.jobs, Run: a.verify(checker)}
	} else if paired { // verdicts make the table, so it need not wait for every step to be read
		table, err := tasks.Load(ctx, reader, at, f.query)
		if err != nil {
			return err
		}
		if err := showTable(table); err != nil || f.html == "" && (f.stat || f.csv == toStdout) {
			return err
		}
	}
	ranking, err := rank.Rank(ctx, reader, at, options)
	if err != nil {
		return err
	}
	if !paired {
		err = a.writeOutput(f.csv, func(w io.Writer) error { return report.RankingCSV(w, ranking) })
	} else if options.Verifier != nil {
		err = showTable(ranking.Table)
	}
	switch {
	case err != nil || f.stat:
	case a.json:
		err = a.printJSON(ranking)
	case text && paired:
		err = report.Findings(a.stdout, ranking, look)
	case text:
		err = report.Ranking(a.stdout, ranking, look)
	}
	if err == nil {
		err = a.writeOutput(f.html, func(w io.Writer) error { return report.HTML(ctx, w, reader, ranking) })
	}
	return errors.Join(err, ranking.CheckErrors())
}

func (a *app) verify(checker *client.Checker) func(context.Context, sessions.Position) (rank.Check, error) {
	return func(ctx context.Context, at sessions.Position) (rank.Check, error) {
		if isTerminal(a.stderr) {
			a.sayf("checking %s", at)
		}
		outcome, err := checker.Run(ctx, at, api.Listener{Notice: func(notice string) { a.sayf("%s: %s", at, notice) }})
		check := rank.Check{
			ExitCode: outcome.ExitCode, TimedOut: outcome.TimedOut, Duration: time.Duration(outcome.DurationMS) * time.Millisecond,
			Output: []byte(outcome.Stdout + outcome.Stderr), Notices: outcome.Notices,
		}
		if err == nil && outcome.Interrupted {
			err = errors.New("the check was cut short")
		}
		return check, err
	}
}

// writeOutput writes a file whole or not at all, if one is named.
func (a *app) writeOutput(path string, write func(io.Writer) error) error {
	switch path {
	case "":
		return nil
	case toStdout:
		return write(a.stdout)
	}
	var contents bytes.Buffer
	if err := write(&contents); err != nil {
		return err
	}
	if err := os.WriteFile(path, contents.Bytes(), 0o644); err != nil {
		return err
	}
	a.say("wrote " + path)
	return nil
}
