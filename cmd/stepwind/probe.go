package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/bisect"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

func (a *app) probeCommand() *cobra.Command {
	var f checkFlags
	var request api.Probe
	command := &cobra.Command{
		Use:   "probe SESSION -- CMD",
		Short: "Draw where a check passes and fails along a session",
		Long: `Run CMD at every step that changed files, processes or ports, and draw the results along the
timeline. Where bisect finds one break, this shows "never fixed" and "fixed, then broken".

CMD runs as it does for bisect: in throwaway forks, with 0 for a pass and 125 for a skip.`,
		Example: `  stepwind probe fix -- pytest -q
  stepwind probe fix --from 10 --put ./hidden:hidden -- pytest -q hidden
  stepwind probe fix --json -- make test | jq .summary`,
		Args:              takes("SESSION", "CMD..."),
		ValidArgsFunction: a.completeRefs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if request.Jobs < 1 {
				return usagef("--jobs takes a number from 1 up")
			}
			return a.withCheck(command, args, f, func(c *client.Client, check api.Check, session sessions.Session) error {
				request.Check = check
				probed, err := api.ProbeRoute.Call(command.Context(), c, args[0], request, a.checkListener())
				if err != nil {
					return err
				}
				if a.json {
					return a.printJSON(probed)
				}
				timeline, err := api.StepsRoute.Call(command.Context(), c, session.ID, api.Range{From: probed.From, Limit: probed.To - probed.From + 1}, a.notices())
				if err != nil {
					return err
				}
				return a.printText(func(p *page) { p.course(timeline, probed) })
			})
		},
	}
	flags := command.Flags()
	flags.StringVar((*string)(&request.From), "from", "0", "the first `STEP` to check: a number or a tag")
	flags.StringVar((*string)(&request.To), "to", "", "the last `STEP` to check (default the head)")
	flags.BoolVar(&request.All, "all", false, "also check the steps whose traces show no change")
	flags.IntVarP(&request.Jobs, "jobs", "j", client.DefaultJobs(), "run `N` checks at once")
	f.addTo(flags)
	return command
}

var verdictStyles = map[bisect.Verdict]style{bisect.Pass: green, bisect.Fail: red, bisect.Skip: yellow}

func (p *page) course(timeline jsonview.Timeline, probed api.Probed) {
	var course bisect.Course
	for _, checked := range probed.Trials {
		course = append(course, bisect.TrialOf(checked))
	}
	steps := map[string]jsonview.Summary{}
	for _, step := range timeline.Steps { // step 0 is not among them, and is shown as the start
		steps[step.ID] = step
	}
	p.linef("%s: %s (%s)\n", p.paint(bold, timeline.Session.Name), probed.Summary, termtext.Count(probed.Probes, "probe"))
	p.strip(course, probed.From, probed.To)

	turns, rows := course.Turns(), p.headings("STEP", "CHECK", "", "FILES", "COMMAND")
	for _, trial := range course {
		event := ""
		if _, turned := turns.At(trial.Step.Number); turned {
			event = p.paint(bold, trial.Event())
		}
		rows = append(rows, []string{
			fmt.Sprintf("%4d", trial.Step.Number), p.paint(verdictStyles[trial.Verdict], string(trial.Verdict)), event,
			p.counts(steps[trial.Step.ID].Totals), cmp.Or(p.command(steps[trial.Step.ID]), p.paint(dim, "(start)")),
		})
	}
	p.linef("")
	p.table(rows)
	if last := course[len(course)-1]; last.Verdict == bisect.Fail {
		p.checkOutput(last)
	}
}

// strip draws a cell for each step, over a ruler. A step that was not checked continues the one before it.
func (p *page) strip(course bisect.Course, first, last int) {
	const tick = 10
	perLine := max(cmp.Or(p.width, 80)/tick-1, 1) * tick
	for start := first; start <= last; start += perLine {
		var cells, ruler strings.Builder
		for number := start; number <= min(start+perLine-1, last); number++ {
			trial, own := course.At(number)
			sign := "·"
			if own {
				sign = trial.Verdict.Sign()
			}
			cells.WriteString(p.paint(verdictStyles[trial.Verdict], sign))
			if (number-start)%tick == 0 {
				fmt.Fprintf(&ruler, "%-*d", tick, number)
			}
		}
		p.linef("%s\n%s", cells.String(), p.paint(dim, strings.TrimSpace(ruler.String())))
	}
}
