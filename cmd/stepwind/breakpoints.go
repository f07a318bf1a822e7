package main

import (
	"cmp"
	"context"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// nextCallWait is how long `step` stays to show the agent's next call.
const nextCallWait = time.Second

func (a *app) pauseCommand() *cobra.Command {
	var wait bool
	command := &cobra.Command{
		Use:   "pause SESSION",
		Short: "Hold an agent's next call",
		Long: `Hold a session's calls, from the next one on, until ` + "`stepwind continue`" + `. A step that is running
is not disturbed. The agent sees only a slow call, and held time counts against no timeout of Stepwind's.`,
		Example: `  stepwind pause fix
  stepwind pause fix --wait --json | jq -r .held.command`,
		Args:              takes("SESSION"),
		ValidArgsFunction: a.completeRefs(1),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			set, err := c.Pause(command.Context(), args[0], api.Pause{})
			if err == nil && wait {
				set, err = c.WaitForHeld(command.Context(), args[0])
			}
			if err != nil {
				return err
			}
			return a.print(set, func(p *page) { p.breakpoints(set) })
		}),
	}
	command.Flags().BoolVar(&wait, "wait", false, "wait for the next call, and show it")
	return command
}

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
	command.Flags().BoolVar(&try, "try", false, "run it on a throwaway fork and show its output and trace; the call stays held")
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

// breakFlags are changes to a session's conditions.
type breakFlags struct {
	commands, paths []string
	failure, clear  bool
	deletions       []int
}

func (f breakFlags) conditions() (conditions []sessions.Condition) {
	for _, pattern := range f.commands {
		conditions = append(conditions, sessions.Condition{On: sessions.OnCommand, Pattern: pattern})
	}
	for _, pattern := range f.paths {
		conditions = append(conditions, sessions.Condition{On: sessions.OnPath, Pattern: pattern})
	}
	if f.failure {
		conditions = append(conditions, sessions.Condition{On: sessions.OnFailure})
	}
	return conditions
}

func (a *app) breakCommand() *cobra.Command {
	var flags breakFlags
	command := &cobra.Command{
		Use:   "break [SESSION]",
		Short: "Pause an agent on a condition, or show breakpoints and held calls",
		Long: `Add or delete the conditions on which a session pauses. With no flags, show its conditions
and the call that it holds; with no session, show those of every session.

A command is held before it runs. After a failed step or a change to a path, the next call is held.`,
		Example: `  stepwind break fix --command 'rm -rf|git push'
  stepwind break fix --failure --path 'tests/**'
  stepwind break fix --delete 2
  stepwind break`,
		Args:              takes("[SESSION]"),
		ValidArgsFunction: a.completeRefs(1),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			switch {
			case len(args) > 0:
				return a.changeBreakpoints(command.Context(), c, args[0], flags)
			case flags.clear || len(flags.deletions)+len(flags.conditions()) > 0:
				return usagef("break is missing its SESSION")
			}
			all, err := c.Breakpoints(command.Context())
			if err != nil {
				return err
			}
			if len(all) == 0 && !a.json {
				a.say("no session has a breakpoint")
			}
			return a.print(all, func(p *page) {
				for _, set := range all {
					p.breakpoints(set)
				}
			})
		}),
	}
	command.Flags().StringArrayVar(&flags.commands, "command", nil, "pause before a command that matches this `REGEXP`; repeatable")
	command.Flags().StringArrayVar(&flags.paths, "path", nil, "pause after a step that changes a path under this `GLOB`; repeatable")
	command.Flags().BoolVar(&flags.failure, "failure", false, "pause after a step that fails")
	command.Flags().IntSliceVar(&flags.deletions, "delete", nil, "delete the condition with this `ID`; repeatable")
	command.Flags().BoolVar(&flags.clear, "clear", false, "delete every condition")
	return command
}

func (a *app) changeBreakpoints(ctx context.Context, c *client.Client, name string, flags breakFlags) error {
	session, err := c.Session(ctx, name)
	if err == nil && flags.clear {
		_, err = c.Clear(ctx, name)
	} else if err == nil && len(flags.deletions) > 0 {
		_, err = c.Clear(ctx, name, flags.deletions...)
	}
	for _, condition := range flags.conditions() {
		if err == nil {
			_, err = c.Break(ctx, name, condition)
		}
	}
	all, listErr := c.Breakpoints(ctx)
	if err := cmp.Or(err, listErr); err != nil {
		return err
	}
	set := api.Breakpoints{Session: session.Name, SessionID: session.ID, Breakpoints: sessions.Breakpoints{Conditions: []sessions.Condition{}}}
	if at := slices.IndexFunc(all, func(b api.Breakpoints) bool { return b.SessionID == session.ID }); at >= 0 {
		set = all[at]
	}
	return a.print(set, func(p *page) { p.breakpoints(set) })
}

func (p *page) breakpoints(set api.Breakpoints) {
	name, held := p.paint(bold, set.Session), set.Held
	switch {
	case held != nil:
		p.linef("%s %s for %s (%s)", name, p.paint(yellow, "has held a call"), termtext.Duration(time.Since(held.Since)), termtext.Line(held.Reason))
	case set.Pause != nil:
		p.linef("%s will hold its next call (%s)", name, termtext.Line(set.Pause.Reason))
	case len(set.Conditions) == 0:
		p.linef("%s has no breakpoints", name)
	default:
		p.linef("%s is not paused", name)
	}
	for _, condition := range set.Conditions {
		p.linef("  %d  pause on %s", condition.ID, termtext.Line(condition.String()))
	}
	if held == nil {
		return
	}
	p.section("reasoning", held.Agent.Reasoning)
	p.section(cmp.Or(held.Lang, held.Kind)+" in "+held.Session, termtext.Source(held.Command))
	switch sessions.Kind(held.Kind) {
	case sessions.KindWrite:
		p.section("contents", termtext.Source(held.Text))
	case sessions.KindEdit:
		p.section("replace", termtext.Source(held.Old))
		p.section("with", termtext.Source(cmp.Or(held.Text, "(nothing)")))
	}
	p.linef("\n%s", p.paint(dim, "stepwind step "+set.Session+" [--try] [--edit TEXT | --reject MESSAGE], or stepwind continue "+set.Session))
}

func (p *page) decidedStep(title, session string, step jsonview.Step) {
	exit := p.exit(sessions.Record{ExitCode: step.ExitCode, TimedOut: step.TimedOut, Interrupted: step.Interrupted, Call: sessions.Call{Refused: step.Refused}})
	p.linef("%s %d: exit %s", title, step.Step, exit)
	for _, line := range termtext.Lines([]byte(step.Stdout+step.Stderr), p.colour) {
		p.linef("  %s", line)
	}
	p.trace("  ", step.Trace, session)
}

// readText reads one byte past the limit, so that too much is refused rather than cut.
func readText(r io.Reader, limit int64) (string, error) {
	text, err := io.ReadAll(io.LimitReader(r, limit+1))
	return string(text), err
}
