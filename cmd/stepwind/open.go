package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/tui"
)

func (a *app) openCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "open [REF|FILE [REF|FILE]]",
		Short: "Open the TUI at a step, or on the comparison of two",
		Long: `Open the TUI: on the list of sessions, at a step's place in its timeline, or on the
comparison of two runs. A transcript's FILE is imported first. Looking starts no machine.
Press ? for the keys.`,
		Example: `  stepwind open fix
  stepwind open fix@3
  stepwind open fix retry
  stepwind open run.traj.json`,
		Args: takes("[REF]", "[REF]"),
		RunE: func(command *cobra.Command, args []string) error {
			refs, err := a.importNamedFiles(command.Context(), args)
			if err != nil {
				return err
			}
			return a.open(command.Context(), refs...)
		},
	}
}

// interactive reports whether a person is at a terminal.
func (a *app) interactive() bool { return isTerminal(a.stdin) && isTerminal(a.stdout) }

func (a *app) open(ctx context.Context, refs ...string) error {
	if !a.interactive() {
		return errors.New("the TUI needs a terminal: without one, use `stepwind list`, `log`, `show` or `diff`")
	}
	reader, err := a.reader()
	if err != nil {
		return err
	}
	c, err := a.client()
	if err != nil {
		return err
	}
	return tui.Run(ctx, tui.Options{Reader: reader, Client: c, Images: a.imageFiles(), Refs: refs})
}
