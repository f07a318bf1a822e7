package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/bisect"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/vmm/guest"
)

// stretchFlags say what to check, and from which step to which.
type stretchFlags struct {
	checkFlags
	first, last string
}

func (a *app) bisectCommand() *cobra.Command {
	var f stretchFlags
	command := &cobra.Command{
		Use:   "bisect SESSION -- CMD",
		Short: "Find the first step at which a check fails",
		Long: `Find the first step at which CMD fails. It runs from the workspace, in throwaway forks of the
steps' snapshots, so it sees live processes as well as files. Nothing is recorded.

CMD passes by exiting with 0, and skips a step with 125. Any other code, or a timeout, fails.`,
		Example: `  stepwind bisect fix -- pytest -q
  stepwind bisect fix --good 12 -- 'curl -fsS localhost:8000/health'
  stepwind bisect fix --put ./check.sh:/tmp/check.sh -- sh /tmp/check.sh`,
		Args:              takes("SESSION", "CMD..."),
		ValidArgsFunction: a.completeRefs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.withSearch(command, args, f, func(ctx context.Context, search bisect.Search) error {
				return a.bisect(ctx, search, command.Flags().Changed("good"))
			})
		},
	}
	command.Flags().StringVar(&f.first, "good", "0", "a `STEP` that passes: a number or a tag")
	command.Flags().StringVar(&f.last, "bad", "", "a later `STEP` that fails (default the head)")
	f.addTo(command.Flags())
	return command
}

// withSearch turns a command line into a search, whose uploads last as long as use does.
func (a *app) withSearch(command *cobra.Command, args []string, f stretchFlags, use func(context.Context, bisect.Search) error) error {
	if dash := command.ArgsLenAtDash(); dash > 1 {
		return usagef("only the session goes before --, and %q is one argument too many", args[1])
	}
	if f.check.Command = args[1]; len(args) > 2 {
		f.check.Command = guest.Quote(args[1:]...)
	}
	if strings.TrimSpace(f.check.Command) == "" {
		return usagef("the command to check with is empty")
	}
	if err := f.parsePuts(); err != nil {
		return err
	}
	reader, last, err := a.resolve(args[0])
	if err != nil {
		return err
	}
	step := func(where string) (sessions.Position, error) {
		name := last.Session.Name + "@"
		return sessions.Resolve(reader, name+strings.TrimPrefix(where, name))
	}
	first, err := step(f.first)
	if err == nil && f.last != "" {
		last, err = step(f.last)
	}
	if err != nil {
		return err
	}
	c, err := a.client()
	if err != nil {
		return err
	}
	checker, err := c.NewChecker(command.Context(), f.check, a.notices())
	if err != nil {
		return err
	}
	defer checker.Close()
	return use(command.Context(), bisect.Search{
		Reader: reader, First: first.Step.Number, Last: last, Run: checker.Run, Prepare: checker.Prepare, FilesOnly: f.check.FilesOnly,
		Notice: a.say, Progress: func(progress bisect.Progress) { a.say(progress.String()) },
	})
}

type trialView struct {
	Step    int            `json:"step"`
	Verdict bisect.Verdict `json:"verdict"`
	api.Outcome
}

func newTrialViews(trials []bisect.Trial) []trialView {
	views := make([]trialView, len(trials))
	for i, trial := range trials {
		views[i] = trialView{trial.Step.Number, trial.Verdict, trial.Outcome}
	}
	return views
}

func (a *app) bisect(ctx context.Context, search bisect.Search, vouched bool) error {
	result, err := search.Bisect(ctx, vouched)
	if end, ok := errors.AsType[*bisect.EndError](err); ok && end.Trial.Verdict != bisect.Pass && len(lastLines(end.Trial, false)) > 0 {
		return fmt.Errorf("%w\nThe check printed:\n  %s", err, strings.Join(lastLines(end.Trial, false), "\n  "))
	} else if err != nil {
		return err
	}
	guilty := sessions.Position{Session: search.Last.Session, Step: result.Bad.Step}
	step, err := jsonview.NewStep(search.Reader, guilty.Step, jsonview.Page{})
	if err != nil {
		return err
	}
	view := struct {
		FirstBad int           `json:"first_bad"`
		Probes   int           `json:"probes"`
		LastGood int           `json:"last_good"`
		Skipped  []int         `json:"skipped"`
		Step     jsonview.Step `json:"step"`
		Trials   []trialView   `json:"trials"`
	}{step.Step, len(result.Trials), result.Good.Step.Number, jsonview.List(result.Skipped), step, newTrialViews(result.Trials)}
	return a.print(view, func(p *page) {
		p.linef("%s (%s)", p.paint(bold, result.Finding(guilty.Session)), termtext.Count(view.Probes, "probe"))
		p.linef("")
		p.step(guilty, step)
		p.checkOutput(result.Bad)
	})
}

// lastLines returns the end of what a check printed, made safe.
func lastLines(trial bisect.Trial, colour bool) []string {
	const kept = 15
	lines := append(termtext.Lines([]byte(trial.Stdout), colour), termtext.Lines([]byte(trial.Stderr), colour)...)
	if len(lines) > kept {
		return append([]string{"… " + termtext.Count(len(lines)-kept, "earlier line")}, lines[len(lines)-kept:]...)
	}
	return lines
}

func (p *page) checkOutput(trial bisect.Trial) {
	p.linef("\n%s", p.paint(bold, fmt.Sprintf("the check at step %d (%s)", trial.Step.Number, trial.Ending())))
	for _, line := range lastLines(trial, p.colour) {
		p.linef("  %s", line)
	}
}
