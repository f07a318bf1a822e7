package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/stepwind/stepwind/recorder/client"
)

func (a *app) putCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "put SESSION LOCAL PATH",
		Short: "Copy a file or directory into a sandbox, as a step",
		Long: `Copy a local file to PATH, or into it if it is a directory; or copy a local directory's
contents into PATH. A relative PATH starts at the workspace, and missing directories are made.`,
		Example: `  stepwind put fix input.csv /data/input.csv
  stepwind put fix ./fixtures tests/fixtures`,
		Args:              takes("SESSION", "LOCAL", "PATH"),
		ValidArgsFunction: a.completeRefs(1),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			step, err := c.PutPath(command.Context(), args[0], args[1], args[2], a.notices())
			if err != nil {
				return err
			}
			if step.ExitCode != nil && *step.ExitCode == 0 {
				return a.report(step, "step %d: %s", step.Step, step.Command)
			}
			return errors.Join(a.report(step, "step %d failed: %s", step.Step, strings.TrimSpace(step.Stderr)), exitCode(exitFailure))
		}),
	}
}
