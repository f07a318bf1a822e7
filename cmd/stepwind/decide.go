package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// nextCallWait is how long `step` stays to show the agent's next call.
const nextCallWait = time.Second

// decisionFlags say what to do with a held call instead of running it as it is.
type decisionFlags struct{ edit, reject, call string }

func (f *decisionFlags) addTo(command *cobra.Command) {
	command.Flags().StringVar(&f.edit, "edit", "", "use this `TEXT` for the call's code, contents or path; - reads standard input")
	command.Flags().StringVar(&f.reject, "reject", "", "do not run the call, and give the agent this `MESSAGE`")
	command.Flags().StringVar(&f.call, "call", "", "act only if the held call has this `ID`")
}

func (a *app) decision(command *cobra.Command, f decisionFlags) (request api.Decide, err error) {
	if request.Call = f.call; command.Flags().Changed("edit") {
		if request.Edit = &f.edit; f.edit == "-" {
			f.edit, err = readText(a.stdin, api.MaxWrite)
		}
	}
	if command.Flags().Changed("reject") {
		if request.Reject = &f.reject; request.Edit != nil {
			return request, usagef("give --edit or --reject, not both")
		}
	}
	return request, err
}

func (a *app) stepCommand() *cobra.Command {
	var flags decisionFlags
	var try bool
	command := &cobra.Command{
		Use:   "step SESSION",
		Short: "Run, edit, reject or try the held call, and stay paused",
		Example: `  stepwind step fix
  stepwind step fix --try
  stepwind step fix --edit 'rm -r build'
  stepwind step fix --reject 'Do not delete the tests; fix them.'`,
		Args:              takes("SESSION"),
		ValidArgsFunction: a.completeRefs(1),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			request, err := a.decision(command, flags)
			if err != nil {
				return err
			}
			switch {
			case try && request.Reject != nil:
				return usagef("give --try or --reject, not both")
			case !try:
				return a.stepOver(command.Context(), c, args[0], request)
			}
			step, err := c.Try(command.Context(), args[0], request.Try, a.notices())
			if err != nil {
				return err
			}
			defer a.say("that ran on a fork, which is gone; the call is still held")
			return a.print(step, func(p *page) { p.decidedStep("would be step", args[0], step) })
		}),
	}
	flags.addTo(command)
	command.Flags().BoolVar(&try, "try", false, "run it on a throwaway fork and show its output, trace and diff; the call stays held")
	return command
}

func (a *app) stepOver(ctx context.Context, c *client.Client, session string, request api.Decide) error {
	decided, err := c.Decide(ctx, session, request)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(decided)
	}
	if decided.Step != nil {
		if err := a.printText(func(p *page) { p.decidedStep("step", session, *decided.Step) }); err != nil {
			return err
		}
	}
	soon, cancel := context.WithTimeout(ctx, nextCallWait)
	defer cancel()
	next, err := c.WaitForHeld(soon, session)
	if err != nil {
		a.sayf("%s is still paused; `stepwind pause %[1]s --wait` waits for its next call", session)
		return nil
	}
	return a.printText(func(p *page) {
		p.linef("")
		p.breakpoints(next)
	})
}

func (a *app) continueCommand() *cobra.Command {
	var flags decisionFlags
	command := &cobra.Command{
		Use:   "continue SESSION",
		Short: "Let a paused agent run on, until a condition is met",
		Example: `  stepwind continue fix
  stepwind continue fix --reject 'Leave the database alone.'`,
		Args:              takes("SESSION"),
		ValidArgsFunction: a.completeRefs(1),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			request, err := a.decision(command, flags)
			if err != nil {
				return err
			}
			request.Continue = true
			decided, err := c.Decide(command.Context(), args[0], request)
			if err != nil {
				return err
			}
			return a.report(decided, "%s runs on", args[0])
		}),
	}
	flags.addTo(command)
	return command
}

func (p *page) decidedStep(title, session string, step jsonview.Step) {
	exit := p.exit(step.Summary())
	if step.ExitCode != nil && !step.TimedOut && !step.Interrupted && !step.Refused {
		exit = "exit " + exit
	}
	p.linef("%s %d: %s", title, step.Step, exit)
	for _, line := range termtext.Lines([]byte(step.Stdout+step.Stderr), p.colour) {
		p.linef("  %s", line)
	}
	p.trace("  ", step.Trace, session)
	p.section("diff", step.Diff)
}
