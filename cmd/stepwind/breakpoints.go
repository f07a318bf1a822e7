package main

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions"
)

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
