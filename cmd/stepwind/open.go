package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/tasks"
	"github.com/stepwind/stepwind/tui"
)

func (a *app) openCommand() *cobra.Command {
	var table tableFlags
	command := &cobra.Command{
		Use:   "open [REF|FILE [REF|FILE]]",
		Short: "Open the TUI at a step, or on the comparison of two",
		Long: `Open the TUI: on the list of sessions, at a step's place in its timeline, or on the
comparison of two runs. A transcript's FILE is imported first. Looking starts no machine.
--pair-by opens the table of tasks against groups, as compare prints it. Press ? for the keys.`,
		Example: `  stepwind open fix
  stepwind open fix@3
  stepwind open fix retry
  stepwind open run.traj.json
  stepwind open --pair-by instance --group-by model`,
		Args: takes("[REF]", "[REF]"),
		RunE: func(command *cobra.Command, args []string) error {
			if len(table.where) > 0 || table.query.PairBy+table.query.GroupBy != "" {
				return a.openTable(command.Context(), args, table)
			}
			refs, err := a.importNamedFiles(command.Context(), args)
			if err != nil {
				return err
			}
			return a.open(command.Context(), refs...)
		},
	}
	table.addTableFlags(command.Flags())
	return command
}

func (a *app) openTable(ctx context.Context, refs []string, table tableFlags) error {
	if len(refs) > 0 {
		return usagef("the table's sessions are chosen with --where, so name none")
	}
	if err := table.parseWhere(); err != nil {
		return err
	}
	table.query.PairBy = cmp.Or(table.query.PairBy, tasks.InstanceLabel)
	_, runs, err := a.chooseRuns(nil, table.query)
	if err = cmp.Or(err, table.query.Check(runs)); err != nil {
		return err
	}
	return a.runTUI(ctx, tui.Options{Tasks: table.query})
}

// interactive reports whether a person is at a terminal.
func (a *app) interactive() bool { return isTerminal(a.stdin) && isTerminal(a.stdout) }

func (a *app) open(ctx context.Context, refs ...string) error {
	return a.runTUI(ctx, tui.Options{Refs: refs})
}

func (a *app) runTUI(ctx context.Context, options tui.Options) error {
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
	options.Reader, options.Client, options.Images = reader, c, a.imageFiles()
	options.ApplyStore, _ = a.ownStoreDir() // without one, only applying is refused
	options.Remote = a.remote()
	var chosen *tui.Offer
	if all, err := reader.Sessions(); err == nil && len(all) == 0 && !a.remote() {
		options.Offers, options.Chose = firstOffers(ctx), func(offer tui.Offer) { chosen = &offer }
	}
	if err := tui.Run(ctx, options); err != nil || chosen == nil {
		return err
	}
	return a.takeOffer(ctx, *chosen)
}
