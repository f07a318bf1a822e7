package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/report"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/recorder/rerun"
	"github.com/stepwind/stepwind/sessions"
)

type rerunFlags struct {
	options rerun.Options
	sandbox sandboxFlags
	edits   []string
}

func (a *app) rerunCommand() *cobra.Command {
	var f rerunFlags
	command := &cobra.Command{
		Use:   "rerun SESSION --name NAME",
		Short: "Run a session's steps again in a sandbox",
		Long: `Run a session's steps in a recorded sandbox, and report where the results depart from it.
That gives an imported transcript real files, traces and snapshots. The image, working directory,
environment and timeout are the transcript's, where it names them.

With --edit or --skip it answers "what if" on a branch, and ends with the diff.`,
		Example: `  stepwind rerun failed --name live --workspace ./repo
  stepwind rerun live --name fixed --from 41 --edit '41=pip install "numpy<2"'
  stepwind rerun live --name without --skip 12
  stepwind rerun live --name flaky --times 5`,
		Args:              takes("SESSION"),
		ValidArgsFunction: a.completeRefs(1),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			if err := f.settle(command.Flags()); err != nil {
				return err
			}
			return a.rerun(command.Context(), c, args[0], f.options)
		}),
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.options.Name, "name", "", "the new session's `NAME` (default the next free SESSION.N)")
	flags.IntVar(&f.options.From, "from", 0, "branch just before step `N` (default the first that is edited or skipped)")
	flags.StringArrayVar(&f.edits, "edit", nil, "run another command as a step, given as `N=CMD`; repeatable")
	flags.IntSliceVar(&f.options.Skips, "skip", nil, "leave out step `N`; repeatable")
	flags.IntVar(&f.options.Times, "times", 1, "run it `K` times, and list the steps whose results differ")
	flags.Var((*timeoutFlag)(&f.options.Timeout), "timeout", "the limit on each command, or 0 for none (default the transcript's, else 2m)")
	flags.Lookup("timeout").DefValue = ""
	flags.BoolVar(&f.options.FilesOnly, "files-only", false, "branch from the files alone, without processes or shell variables")
	flags.BoolVar(&f.options.Trust, "trust", false, trustUsage)
	f.sandbox.addTo(flags)
	return command
}

// settle turns the flags into options, in which zero leaves a choice to the source session.
func (f *rerunFlags) settle(flags *pflag.FlagSet) (err error) {
	o := &f.options
	o.Sandbox, o.Local, o.Edits = f.sandbox.request, f.sandbox.local, map[int]string{}
	if !flags.Changed("cpus") {
		o.Sandbox.CPUs = 0
	}
	if !flags.Changed("memory") {
		o.Sandbox.MemoryBytes = 0
	}
	if !flags.Changed("disk") {
		o.Sandbox.DiskBytes = 0
	}
	if !flags.Changed("processes") {
		o.Sandbox.Processes = 0
	}
	if !flags.Changed("max-output") {
		o.Sandbox.MaxOutputBytes = 0
	}
	if flags.Changed("timeout") && o.Timeout == 0 {
		o.Timeout = rerun.NoTimeout
	}
	if o.Times < 1 || o.Times > rerun.MaxTimes {
		return usagef("--times takes a number from 1 to %d", rerun.MaxTimes)
	}
	if flags.Changed("from") && o.From < 1 {
		return usagef("--from takes the number of a step, from 1")
	}
	for _, edit := range f.edits {
		step, code, ok := strings.Cut(edit, "=")
		number, err := strconv.Atoi(step)
		if _, twice := o.Edits[number]; !ok || err != nil || twice {
			return usagef("--edit takes N=CMD, once for each step, not %q", edit)
		}
		o.Edits[number] = code
	}
	o.Sandbox.Labels, err = parsePairs("label", f.sandbox.labels)
	return err
}

func (a *app) rerun(ctx context.Context, c *client.Client, source string, options rerun.Options) error {
	reader, err := a.reader()
	if err != nil {
		return err
	}
	options.Listener, options.OnStart = a.notices(), a.saySetup
	if !a.json {
		options.OnStep = func(step rerun.Step) {
			_ = a.printText(func(p *page) { p.rerunStep(step, source) }) // the last print reports a broken output
		}
	}
	outcome, err := rerun.Runner{Reader: reader, Client: c, Images: a.imageFiles()}.Run(ctx, source, options)
	if err != nil {
		if len(outcome.Runs) > 0 && errors.Is(err, context.Canceled) {
			a.sayf("%s keeps the steps that ran", outcome.Runs[len(outcome.Runs)-1].Session.Name)
		}
		return err
	}

	var comparison *diffview.Comparison
	if options.IsWhatIf() {
		before, errBefore := sessions.Resolve(reader, outcome.Source)
		after, errAfter := sessions.Resolve(reader, outcome.Runs[0].Session.ID)
		if err := errors.Join(errBefore, errAfter); err != nil {
			return err
		}
		if comparison, err = diffview.Compare(ctx, reader, before, after, diffview.Options{}); err != nil {
			return err
		}
	}
	if a.json {
		return a.printJSON(struct {
			rerun.Report
			Diff *diffview.Comparison `json:"diff,omitempty"`
		}{outcome, comparison})
	}
	var failure error
	err = a.printText(func(p *page) {
		if p.rerunSummary(outcome); comparison != nil {
			p.linef("")
			failure = report.Comparison(ctx, p.out, comparison, a.fitReport(report.Options{Layout: textdiff.Layout{Context: textdiff.DefaultContext}}))
		}
	})
	return errors.Join(failure, err)
}

func (a *app) saySetup(setup rerun.Setup) {
	timeout := "none"
	if setup.TimeoutMS > 0 {
		timeout = (time.Duration(setup.TimeoutMS) * time.Millisecond).String()
	}
	lines := []string{
		fmt.Sprintf("running %s as %s, on %s", termtext.Count(setup.Steps, "step"), setup.Name, setup.Backend),
		fmt.Sprintf("image %s, working directory %s, timeout %s", setup.Image, setup.WorkDir, timeout),
	}
	for _, detail := range [][2]string{{"environment ", strings.Join(setup.Env, " ")}, {"workspace copied from ", setup.Workspace}, {"branched from ", setup.From}} {
		if detail[1] != "" {
			lines = append(lines, detail[0]+detail[1])
		}
	}
	a.say(strings.Join(lines, "\n"))
}

func (p *page) rerunStep(step rerun.Step, source string) {
	styles := map[rerun.Status]style{rerun.Same: green, rerun.Departed: red, rerun.OtherOutput: yellow, rerun.Skipped: dim, rerun.Edited: cyan}
	number, command := "-", gist(step.Command)
	if step.Number > 0 {
		number = fmt.Sprint(step.Number)
	}
	if step.Source != source+"@"+number {
		command += p.paint(dim, "  ("+step.Source+")")
	}
	if step.Status == rerun.Skipped {
		command, step.Detail = command+p.paint(dim, "  ("+termtext.Line(step.Detail)+")"), ""
	}
	p.linef("%4s  %s  %s", number, p.paint(styles[step.Status], termtext.Pad(string(step.Status), len(rerun.Departed))), command)
	for _, remark := range append([]string{step.Detail}, step.Notices...) {
		if remark != "" {
			p.linef("%16s%s", "", p.paint(dim, termtext.Line(remark)))
		}
	}
}

func (p *page) rerunSummary(outcome rerun.Report) {
	p.linef("")
	for _, run := range outcome.Runs {
		var counts []string
		for _, kind := range []struct {
			status rerun.Status
			words  string
		}{{rerun.Same, "the same"}, {rerun.Departed, "departed"}, {rerun.OtherOutput, "with other output"}, {rerun.Ran, "with no result to compare"}, {rerun.Edited, "edited"}, {rerun.Skipped, "skipped"}} {
			if n := run.Count(kind.status); n > 0 {
				counts = append(counts, fmt.Sprint(n, " ", kind.words))
			}
		}
		first := ""
		if run.FirstDeparture != nil {
			first = fmt.Sprintf(" It first departs at %s@%d.", run.Session.Name, *run.FirstDeparture)
		}
		p.linef("%s against %s: %s.%s", p.paint(bold, run.Session.Name), outcome.Source, strings.Join(counts, ", "), first)
	}
	if len(outcome.Runs) == 1 {
		return
	}
	if len(outcome.Flaky) == 0 {
		p.linef("No step is flaky: all %d runs did the same.", len(outcome.Runs))
		return
	}
	p.linef("\n%s:", termtext.Count(len(outcome.Flaky), "flaky step"))
	rows := p.headings("STEP", "DIFFERS IN", "EXIT CODES", "COMMAND")
	for _, flake := range outcome.Flaky {
		codes := make([]string, len(flake.ExitCodes))
		for i, code := range flake.ExitCodes {
			if codes[i] = "-"; code != nil {
				codes[i] = fmt.Sprint(*code)
			}
		}
		rows = append(rows, []string{fmt.Sprint(flake.Number), strings.Join(flake.Differs, ", "), strings.Join(codes, " "), gist(flake.Command)})
	}
	p.table(rows)
}
