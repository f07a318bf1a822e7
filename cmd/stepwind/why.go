package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/recorder/why"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// sampleFlags are shared by the commands that run an agent on many times.
type sampleFlags struct {
	checkFlags
	experiment why.Experiment
}

func (f *sampleFlags) addTo(flags *pflag.FlagSet) {
	f.experiment.RunTimeout = why.DefaultRunTimeout
	flags.StringVar(&f.check.Command, "check", "", "the shell `CMD` that judges each ending, from the workspace: 0 passes, and 125 leaves the run out")
	flags.IntVar(&f.experiment.Jobs, "jobs", why.DefaultJobs, "make `N` runs at once")
	flags.Var((*timeoutFlag)(&f.experiment.RunTimeout), "run-timeout", "leave out a run whose agent takes longer than this; 0 for no limit")
	f.addForkTo(flags)
	flags.Lookup("network").Usage = "let the runs and the check reach the session's allowed hosts"
}

// newExperiment is for a session's own agent, unless the retry has a harness.
func (a *app) newExperiment(c *client.Client, f sampleFlags, session sessions.Session, retry client.Retry, inside api.RunAgent) (e why.Experiment, err error) {
	switch e = f.experiment; {
	case strings.TrimSpace(f.check.Command) == "":
		return e, usagef("give --check CMD, a command that passes when the agent has done its task")
	case e.Jobs < 1:
		return e, usagef("--jobs must be at least 1")
	}
	if err := f.parsePuts(); err != nil {
		return e, err
	}
	e.Client, e.Check = c, f.check
	if e.Reader, err = a.reader(); err != nil {
		return e, err
	}
	if len(retry.Harness) > 0 {
		e.Agent, err = why.Harness(c, retry)
		return e, err
	}
	if e.Check.FilesOnly {
		return e, usagef("an agent's conversation is in its memory, so it cannot go on with --files-only")
	}
	e.Agent = why.Resident(c, session, inside)
	return e, nil
}

// checkAgentGiven says what is wrong with the choice between a session's own agent and a harness.
func checkAgentGiven(command *cobra.Command, args []string, session sessions.Session) error {
	switch {
	case command.ArgsLenAtDash() > 1:
		return usagef("only one argument goes before --, and %q is one too many", args[1])
	case len(args) == 1 && session.Config.Agent == nil:
		return usagef("%s is missing its HARNESS, as %s has no agent inside its sandbox", command.Name(), session.Name)
	case len(args) > 1:
		return refuseFlags(command, "is for an agent inside the sandbox, and not for a harness", "model", "model-url", "max-calls", "detach")
	}
	return nil
}

func refuseFlags(command *cobra.Command, reason string, names ...string) error {
	for _, name := range names {
		if command.Flags().Changed(name) {
			return usagef("--%s %s", name, reason)
		}
	}
	return nil
}

func (a *app) whyCommand() *cobra.Command {
	var f sampleFlags
	var model modelFlags
	var budget int
	var from string
	command := &cobra.Command{
		Use:   "why SESSION --check CMD [-- HARNESS...]",
		Short: "Find the step that doomed a run, by letting its agent try again",
		Long: `Let the agent run on from chosen steps several times, check each ending, and find the step after
which success collapses. It names no step unless the samples support it.

The agent is the one that "stepwind agent" recorded, or else a harness, as for "stepwind retry".
A harness must exit with 0 when its agent has finished, well or badly: other runs are not counted.

Each run calls the model, which may cost money, so the most that it will spend is stated first.
Ctrl-C keeps what was learned, and the same command goes on from there. The runs are branches,
which "list --samples" shows and "rm SESSION --samples" deletes.`,
		Example: `  stepwind why fix --check 'pytest -q hidden' --put ./hidden:hidden
  stepwind why fix --check 'pytest -q' --budget 30 -- python agent.py`,
		Args:              takes("SESSION", "[HARNESS...]"),
		ValidArgsFunction: a.completeRefs(1),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			_, last, err := a.resolve(args[0])
			if err == nil {
				err = checkAgentGiven(command, args, last.Session)
			}
			if err != nil {
				return err
			}
			if budget < 1 {
				return usagef("--budget must be at least 1")
			}
			first := -1
			if from != "" {
				_, at, err := a.resolve(last.Session.Name + "@" + from)
				if err != nil {
					return err
				}
				first = at.Step.Number
			}
			e, err := a.newExperiment(c, f, last.Session, client.Retry{Harness: args[1:]}, api.RunAgent{Access: model.access(jsonview.NewSession(last.Session))})
			if err != nil {
				return err
			}
			study, err := e.Search(command.Context(), last, first, budget)
			if err != nil {
				return err
			}
			return a.runStudy(command.Context(), study, last.Session)
		}),
	}
	command.Flags().IntVar(&budget, "budget", why.DefaultBudget, "make at most `N` runs, counting those of earlier searches with this check")
	command.Flags().StringVar(&from, "from", "", "the earliest `STEP` to go on from (default your last message to the agent, or step 0)")
	f.addTo(command.Flags())
	addTrustFlags(command.Flags(), &f.check.Revive)
	model.addTo(command.Flags())
	command.Flags().Lookup("max-calls").Usage = "end each run after `N` model calls; 0 for no limit (default the session's, or three for each of its steps and at least 50)"
	return command
}

func (a *app) runStudy(ctx context.Context, study *why.Study, session sessions.Session) error {
	for _, notice := range study.Notices {
		a.say(notice)
	}
	ended := 0
	result, err := study.Run(ctx, func(sample why.Sample) {
		ended++
		a.sayf("run %d of at most %d, %s", ended, study.Limit(), sample)
	})
	if err == nil && result.Runs == 0 {
		err = errors.New("no run could be judged")
	}
	if result.Runs == 0 && !a.json {
		return err
	}
	if errors.Is(err, context.Canceled) {
		err = fmt.Errorf("interrupted: the %s so far are kept", termtext.Count(result.Runs, "run"))
	} else if err == nil && result.Finding == "weak" && ended == study.Limit() {
		defer a.say("the budget is spent: the same command with a larger --budget goes on from here")
	}
	return cmp.Or(err, a.printResult(session, result))
}

func (a *app) printResult(session sessions.Session, result why.Result) error {
	if a.json {
		return a.printJSON(result)
	}
	reader, err := a.reader()
	if err != nil {
		return err
	}
	steps, err := reader.Steps(session.Head, 0, session.Steps)
	if err != nil {
		return err
	}
	return a.printText(func(p *page) {
		p.linef("%s\n", p.paint(bold, termtext.Line(result.Summary)))
		p.chart(result, steps)
		if result.Broken > 0 {
			p.linef("\nNot counted: %s that broke for another reason.", termtext.Count(result.Broken, "run"))
		}
		if result.DecisiveStep != nil {
			step := steps[*result.DecisiveStep]
			p.section(fmt.Sprint("the reasoning at step ", step.Number), step.Agent.Reasoning)
			p.section(cmp.Or(step.Lang, string(step.Kind)), step.Command)
		}
		if result.Example != nil {
			p.linef("\nCompare it with a run that passed: stepwind diff %s %s", termtext.Line(session.Name), termtext.Line(*result.Example))
		}
	})
}

// chart draws the pass rate after each step that has samples.
func (p *page) chart(result why.Result, steps []sessions.Step) {
	const width = 21
	rows := p.headings("AFTER", "0%"+strings.Repeat(" ", width-6)+"100%", "PASSED", "95%", "STEP")
	add := func(point why.Point, ink style, label string) {
		left, line, right := point.Plot(width)
		plot := p.paint(dim, left) + p.paint(map[bool]style{true: green, false: red}[point.Promising()], line) + p.paint(dim, right)
		rows = append(rows, []string{p.paint(ink, fmt.Sprintf("%5d", point.Step)), plot, fmt.Sprintf("%d/%d", point.Passes, point.Runs), point.Range(), p.paint(ink, label)})
	}
	for _, point := range result.Points {
		label := termtext.Fit(termtext.Line(diffview.OneLine(cmp.Or(steps[point.Step].Command, "(start)"))), 60)
		if decisive := result.DecisiveStep; decisive != nil && (point.Step == *decisive || result.Suspects != nil && point.Step == result.Suspects[1]) {
			add(point, bold, "◀ "+label)
		} else {
			add(point, plain, label)
		}
	}
	if result.Baseline != nil {
		add(*result.Baseline, dim, "without the change")
	}
	p.table(rows)
}

// removeSamples deletes the samples of a session, which need no longer exist.
func (a *app) removeSamples(ctx context.Context, c *client.Client, name string) error {
	samples, err := samplesOf(ctx, c, name)
	if err != nil {
		return err
	}
	if _, err := c.Session(ctx, name); err != nil && len(samples) == 0 {
		return err
	}
	for _, sample := range samples {
		if _, err := c.Remove(ctx, sample.ID); err != nil && !errors.Is(err, sessions.ErrNotFound) {
			return err
		}
	}
	return a.report(samples, "deleted %s of %s", termtext.Count(len(samples), "sample"), name)
}

func samplesOf(ctx context.Context, c *client.Client, name string) ([]jsonview.Session, error) {
	all, err := c.Sessions(ctx)
	samples := []jsonview.Session{}
	for _, session := range all {
		if session.Labels[sessions.SampleOf] == name && session.Labels[sessions.SampleExperiment] != "" {
			samples = append(samples, session)
		}
	}
	return samples, err
}
