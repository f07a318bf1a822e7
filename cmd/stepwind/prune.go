package main

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions/remote"
)

func (a *app) pruneCommand() *cobra.Command {
	var options remote.PruneOptions
	command := &cobra.Command{
		Use:   "prune REMOTE [SESSION...]",
		Short: "Delete sessions from a bucket or a directory, and free their space",
		Long: `Delete the named sessions from a remote, and with --older-than those that have not changed for
so long. Then delete the packs that no other session needs. With neither, only do that.

It is safe beside pushes, a running fleet and other prunes.` + remoteHelp,
		Example: `  stepwind prune s3://team/runs --older-than 30d --dry-run
  stepwind prune s3://team/runs ci-1234 ci-1235`,
		Args: takes("REMOTE", "[SESSION...]"),
		RunE: func(command *cobra.Command, args []string) error {
			r, err := remote.Open(args[0], remote.Listener{Notice: a.say})
			if err != nil {
				return err
			} else if options.MinAge < 0 {
				return usagef("--min-age cannot be negative")
			} else if options.OlderThan > 0 && options.OlderThan < time.Second { // as 0 may have been meant to turn it off
				return usagef("--older-than would delete every session: leave it out to delete none, or give at least 1s")
			}
			options.Names = args[1:]
			pruned, err := r.Prune(command.Context(), options)
			if err != nil {
				if len(pruned.Sessions) > 0 && !options.DryRun {
					a.sayf("deleted %s", strings.Join(pruned.Sessions, ", "))
				}
				return err
			}
			return a.print(pruned, func(p *page) {
				deleted, freed := "deleted", "freed"
				if options.DryRun {
					deleted, freed = "would delete", "would free"
				}
				for _, name := range pruned.Sessions {
					p.linef("%s %s", deleted, termtext.Line(name))
				}
				p.linef("%s %s in %s", freed, termtext.Bytes(pruned.Bytes), termtext.Count(pruned.Packs, "pack"))
				if pruned.YoungPacks > 0 {
					p.linef("left %s that nothing needs, but that a push or a recorder may just have written; see --min-age", termtext.Count(pruned.YoungPacks, "pack"))
				}
			})
		},
	}
	flags := command.Flags()
	flags.Var((*ageFlag)(&options.OlderThan), "older-than", "also delete the sessions that have not changed for this long, such as 30d")
	flags.DurationVar(&options.MinAge, "min-age", remote.DefaultMinAge, "keep packs that are younger than this; a fleet's remote keeps them for at least an hour")
	flags.BoolVar(&options.DryRun, "dry-run", false, "say what would go, and change nothing")
	return command
}
