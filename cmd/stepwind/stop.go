package main

import (
	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
)

func (a *app) stopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop SESSION",
		Short: "Stop a session's machine and free its memory",
		Long: `Stop a session's machine. Nothing is lost: its next step goes on from where it stopped,
background jobs included. A running step is waited for, or interrupted if its client has gone.`,
		Example:           `  stepwind stop fix`,
		Args:              takes("SESSION"),
		ValidArgsFunction: a.completeRefs(1),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			session, err := api.StopRoute.Call(command.Context(), c, args[0], api.None{}, a.notices())
			if err != nil {
				return err
			}
			return a.report(session, "stopped %s after step %d", session.Name, session.Steps)
		}),
	}
}

func (a *app) rmCommand() *cobra.Command {
	var samples bool
	command := &cobra.Command{
		Use:   "rm SESSION",
		Short: "Delete a session",
		Long: `Delete a session and its machine. Steps that other sessions share are kept for them.
"stepwind gc" then frees the space.`,
		Example: `  stepwind rm fix.1
  stepwind rm fix --samples`,
		Args:              takes("SESSION"),
		ValidArgsFunction: a.completeRefs(1),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			if samples {
				return a.removeSamples(command.Context(), c, args[0])
			}
			session, err := api.RemoveRoute.Call(command.Context(), c, args[0], api.None{}, a.notices())
			if err != nil {
				return err
			}
			return a.report(session, "deleted %s (%s)", session.Name, termtext.Count(session.Steps, "step"))
		}),
	}
	command.Flags().BoolVar(&samples, "samples", false, "keep the session, and delete the samples that why and retry --samples took of it")
	return command
}
