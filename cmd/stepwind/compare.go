package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/rank"
	"github.com/stepwind/stepwind/diffview/report"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions"
)

type compareFlags struct {
	checkFlags
	jobs          int
	groupBy, html string
	full          bool
}

func (a *app) compareCommand() *cobra.Command {
	var f compareFlags
	command := &cobra.Command{
		Use:   "compare SESSION...",
		Short: "Rank runs by outcome and cost, and flag what needs a second look",
		Long: `Rank any number of runs. With --check, a command run in a throwaway fork of each one's last
snapshot decides pass or fail. Otherwise a verdict from mark does, or else the last exit code.

Flags point at steps that deleted or weakened tests, ran destructive commands, wrote outside
the workspace, or kept failing in the same way.`,
		Example: `  stepwind compare try-1 try-2 try-3
  stepwind compare try-1 try-2 --check 'pytest -q hidden' --put ./hidden:hidden
  stepwind compare try-1 try-2 try-3 --group-by model --html report.html`,
		Args:              takes("SESSION..."),
		ValidArgsFunction: a.completeRefs(math.MaxInt),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			if err := f.validate(command.Flags().Changed); err != nil {
				return err
			}
			return a.compare(command.Context(), c, args, f)
		}),
	}
	flags := command.Flags()
	flags.StringVar(&f.check.Command, "check", "", "a shell `CMD`, run from the workspace, that exits 0 for a pass")
	f.addTo(flags)
	flags.IntVarP(&f.jobs, "jobs", "j", client.DefaultJobs(), "run `N` checks at once")
	flags.StringVar(&f.groupBy, "group-by", "", "sum up the runs for each value of a `LABEL`")
	flags.StringVar(&f.html, "html", "", "also write a self-contained report to `FILE`")
	flags.BoolVar(&f.full, "full", false, "show every flag, and all of each check's output")
	return command
}

// validate finds mistakes before any check has taken its time.
func (f *compareFlags) validate(given func(flag string) bool) error {
	for _, flag := range []string{"check", "put", "timeout", "files-only", "trust", "jobs"} {
		if given(flag) && strings.TrimSpace(f.check.Command) == "" {
			return usagef("--%s needs a command to check with, as in --check 'make test'", flag)
		}
	}
	if f.jobs < 1 {
		return usagef("--jobs takes a number from 1 up")
	}
	if err := f.parsePuts(); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Dir(f.html)); err != nil {
		return fmt.Errorf("cannot write %s: %w", f.html, err)
	}
	return nil
}

func (a *app) compare(ctx context.Context, c *client.Client, refs []string, f compareFlags) error {
	reader, at, err := a.resolveAll(refs)
	if err != nil {
		return err
	}
	options := rank.Options{GroupBy: f.groupBy}
	if f.check.Command != "" {
		checker, err := c.NewChecker(ctx, f.check, a.notices())
		if err != nil {
			return err
		}
		defer checker.Close()
		options.Verifier = &rank.Verifier{Command: f.check.Command, Parallel: f.jobs, Run: a.verify(checker)}
	}
	ranking, err := rank.Rank(ctx, reader, at, options)
	if err != nil {
		return err
	}
	if a.json {
		err = a.printJSON(ranking)
	} else {
		err = report.Ranking(a.stdout, ranking, a.fitReport(report.Options{Stat: true, Full: f.full}))
	}
	if err == nil && f.html != "" {
		err = a.writeReport(ctx, f.html, reader, ranking)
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

func (a *app) writeReport(ctx context.Context, path string, reader sessions.Reader, ranking *rank.Ranking) error {
	var page bytes.Buffer
	if err := report.HTML(ctx, &page, reader, ranking); err != nil {
		return err
	}
	if err := os.WriteFile(path, page.Bytes(), 0o644); err != nil {
		return err
	}
	a.say("wrote " + path)
	return nil
}
