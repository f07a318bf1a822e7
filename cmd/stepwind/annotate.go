package main

import (
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
)

func (a *app) tagCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "tag REF TAG",
		Short: "Name a step, so that NAME@TAG refers to it",
		Long:  `Name a step. If the session already has the tag on another step, it moves.`,
		Example: `  stepwind tag fix before-upgrade
  stepwind restore fix@before-upgrade`,
		Args:              takes("REF", "TAG"),
		ValidArgsFunction: a.completeRefs(1),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			step, err := c.Tag(command.Context(), args[0], args[1])
			if err != nil {
				return err
			}
			return a.report(step, "tagged step %d as %s", step.Step, args[1])
		}),
	}
}

func (a *app) noteCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "note REF TEXT",
		Short:             "Add a note to a step",
		Example:           `  stepwind note fix@8 "this deletes the database"`,
		Args:              takes("REF", "TEXT..."),
		ValidArgsFunction: a.completeRefs(1),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			step, err := c.Note(command.Context(), args[0], strings.Join(args[1:], " "))
			if err != nil {
				return err
			}
			return a.report(step, "added a note to step %d", step.Step)
		}),
	}
}

func (a *app) markCommand() *cobra.Command {
	var score float64
	command := &cobra.Command{
		Use:   "mark SESSION pass|fail",
		Short: "Record whether a session did its task",
		Long: `Record whether a session did its task. The verdict is about its last step: if more follow,
it shows as "pass at step 3", and diff and compare count it only for that step.`,
		Example: `  stepwind mark fix fail
  stepwind mark other-idea pass --score 0.9`,
		Args:              takes("SESSION", "verdict, pass or fail"),
		ValidArgsFunction: a.completeRefs(1),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			mark := api.Mark{Verdict: args[1]}
			if mark.Verdict != "pass" && mark.Verdict != "fail" {
				return usagef("a verdict is pass or fail, not %q", mark.Verdict)
			}
			if math.IsNaN(score) || math.IsInf(score, 0) {
				return usagef("a score must be a finite number")
			}
			if command.Flags().Changed("score") {
				mark.Score = &score
			}
			session, err := c.Mark(command.Context(), args[0], mark)
			if err != nil {
				return err
			}
			return a.report(session, "marked %s as %s", session.Name, session.Verdict)
		}),
	}
	command.Flags().Float64Var(&score, "score", 0, "a `NUMBER` to rank the session by")
	return command
}
