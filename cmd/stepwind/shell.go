package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/tui/terminal"
)

func (a *app) shellCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "shell REF",
		Short: "Open a recorded terminal in a step's machine",
		Long: `Open an interactive shell in the machine as it was at a step, on a new branch unless
the step is a head. Each command line becomes a step. Leave with exit or Ctrl-D, or
hang up by pressing Ctrl-] three times.`,
		Example: `  stepwind shell fix
  stepwind shell fix@3`,
		Args: takes("REF"),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			reader, at, err := a.resolve(args[0])
			if err != nil {
				return err
			}
			if !a.interactive() {
				return errors.New("a shell needs a terminal: without one, use `stepwind exec`")
			}
			session := at.Session.Name
			if !at.IsHead() {
				session = at.BranchName(func(name string) bool {
					_, err := reader.Session(name)
					return err == nil
				})
				if _, err := c.Branch(command.Context(), at.String(), api.Branch{Name: session}, api.Listener{Notice: a.say}); err != nil {
					return err
				}
				a.say(fmt.Sprintf("branched %s from %s", session, at))
			}
			ended, err := terminal.Attach(command.Context(), c, session, a.stdin, a.stdout)
			if err == nil {
				a.say(fmt.Sprintf("recorded %s in %s", termtext.Count(ended.Steps, "step"), session))
			}
			return err
		}),
	}
}
