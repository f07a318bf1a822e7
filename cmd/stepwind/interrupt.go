package main

import (
	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
)

func (a *app) interruptCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "interrupt SESSION",
		Short: "Interrupt a session's running step, whoever started it",
		Long: `Act as Ctrl-C on a session's running step. The step is recorded with its output so far, and
whoever started it gets it as the answer. Steps that are waiting behind it then run.`,
		Example:           `  stepwind interrupt fix`,
		Args:              takes("SESSION"),
		ValidArgsFunction: a.completeRefs(1),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			reply, err := api.InterruptRoute.Call(command.Context(), c, args[0], api.None{}, a.notices())
			if err != nil {
				return err
			}
			if !reply.Interrupted {
				return a.report(reply, "%s is running no step", args[0])
			}
			return a.report(reply, "interrupted the running step of %s", args[0])
		}),
	}
}
