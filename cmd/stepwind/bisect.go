package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/bisect"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

func (a *app) bisectCommand() *cobra.Command {
	var f checkFlags
	var good, bad string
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
			request := api.Bisect{Bad: api.StepName(bad)}
			if command.Flags().Changed("good") {
				request.Good = api.StepName(good)
			}
			return a.withCheck(command, args, f, func(c *client.Client, check api.Check, session sessions.Session) error {
				request.Check = check
				found, err := api.BisectRoute.Call(command.Context(), c, args[0], request, a.checkListener())
				if err != nil {
					return err
				}
				return a.printBisected(session, found)
			})
		},
	}
	command.Flags().StringVar(&good, "good", "0", "a `STEP` that passes: a number or a tag")
	command.Flags().StringVar(&bad, "bad", "", "a later `STEP` that fails (default the head)")
	f.addTo(command.Flags())
	return command
}

// withCheck turns a command line into a check, whose uploads last as long as use does.
func (a *app) withCheck(command *cobra.Command, args []string, f checkFlags, use func(*client.Client, api.Check, sessions.Session) error) error {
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
	_, at, err := a.resolve(args[0]) // a mistyped name uploads nothing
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
	return use(c, checker.Request(), at.Session)
}

func (a *app) checkListener() api.Listener {
	return api.Listener{Notice: a.say, Progress: func(progress api.Progress) {
		a.say(bisect.Progress{Trial: bisect.TrialOf(progress.Checked), Left: progress.Left}.String())
	}}
}

func (a *app) printBisected(session sessions.Session, found api.Bisected) error {
	_, guilty, err := a.resolve(session.Ref(found.FirstBad))
	if err != nil {
		return err
	}
	return a.print(found, func(p *page) {
		p.linef("%s (%s)\n", p.paint(bold, found.Summary), termtext.Count(found.Probes, "probe"))
		p.step(guilty, found.Step)
		for _, checked := range found.Trials {
			if checked.Step == found.FirstBad {
				p.checkOutput(bisect.TrialOf(checked))
			}
		}
	})
}

func (p *page) checkOutput(trial bisect.Trial) {
	p.linef("\n%s", p.paint(bold, fmt.Sprintf("the check at step %d (%s)", trial.Step.Number, trial.Ending())))
	for _, line := range trial.LastLines(p.colour) {
		p.linef("  %s", line)
	}
}
