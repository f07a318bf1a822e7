package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
)

const trustUsage = "load memory that came from another store, whose sender you trust as you would to run a program"

func addReviveFlags(flags *pflag.FlagSet, how *api.Revive) {
	flags.BoolVar(&how.FilesOnly, "files-only", false, "boot a fresh sandbox with the step's files, and no memory or processes")
	flags.StringVar(&how.Backend, "backend", "", "with --files-only, move to this `BACKEND`")
	flags.BoolVar(&how.Trust, "trust", false, trustUsage)
}

func broughtBack(filesOnly bool) string {
	if filesOnly {
		return " (files only)"
	}
	return ""
}

func (a *app) restoreCommand() *cobra.Command {
	var how api.Revive
	command := &cobra.Command{
		Use:   "restore REF",
		Short: "Take a session back to an earlier step",
		Long: `Take a session back to a step: its files, memory and running processes. No command is run
again, and nothing is lost: the later steps are kept as a session named NAME.1.`,
		Example: `  stepwind restore fix@3
  stepwind restore fix@-1
  stepwind restore fix@before-upgrade --files-only`,
		Args:              takes("REF"),
		ValidArgsFunction: a.completeRefs(1),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			if err := a.fetchMemory(command.Context(), args[0], how); err != nil {
				return err
			}
			restored, err := c.Restore(command.Context(), args[0], how, a.notices())
			if err != nil {
				return err
			}
			kept := ""
			if restored.KeptAs != nil {
				kept = "; the later steps are kept as " + *restored.KeptAs
			}
			return a.report(restored, "%s is at step %d%s%s", restored.Session, restored.Step, broughtBack(restored.FilesOnly), kept)
		}),
	}
	addReviveFlags(command.Flags(), &how)
	return command
}

func (a *app) branchCommand() *cobra.Command {
	var request api.Branch
	var local client.Local
	command := &cobra.Command{
		Use:   "branch REF NAME",
		Short: "Start a new session from any step",
		Long:  `Start a new session with a step's files, memory and running processes. The original is not touched.`,
		Example: `  stepwind branch fix@3 other-idea
  stepwind branch fix@3 bigger --memory 4G --allow packages
  stepwind branch fix@good clean --files-only`,
		Args:              takes("REF", "NAME"),
		ValidArgsFunction: a.completeRefs(1),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			request.Name = args[1]
			if err := a.fetchMemory(command.Context(), args[0], request.Revive); err != nil {
				return err
			}
			branch, err := c.BranchFrom(command.Context(), args[0], local, request, a.notices())
			if err != nil {
				return err
			}
			return a.report(branch, "started %s at step %d%s", branch.Name, branch.Steps, broughtBack(request.FilesOnly))
		}),
	}
	addReviveFlags(command.Flags(), &request.Revive)
	addSharedFlag(command.Flags(), &request.Shared)
	addChangeFlags(command.Flags(), &request.Changes, &local)
	return command
}
