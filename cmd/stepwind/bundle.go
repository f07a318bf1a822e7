package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions/bundle"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/transfer"
)

type bundleResult struct {
	Path      string             `json:"path"`
	Bytes     int64              `json:"bytes"`
	Snapshots int                `json:"memory_snapshots"`
	Sessions  []jsonview.Session `json:"sessions"`
}

func (a *app) bundleCommand() *cobra.Command {
	var options transfer.ExportOptions
	var path string
	command := &cobra.Command{
		Use:   "bundle SESSION... -o FILE",
		Short: "Write sessions to one file, for a colleague to import",
		Long: `Write sessions to one file: their steps, output, traces, files, tags and notes, and nothing
else from the store. It can be browsed on any system, and restored with --files-only wherever
a sandbox runs.

Files travel exactly, so sessions that hold a secret or a credential are refused unless you allow it.
Memory snapshots are left out unless you ask, since they can hold any secret that the sandbox saw.`,
		Example: `  stepwind bundle fix fix.1 -o fix.stepwind
  stepwind bundle fix -o fix.stepwind --with-memory
  stepwind bundle fix -o - | ssh build stepwind import -`,
		Args:              takes("SESSION..."),
		ValidArgsFunction: a.completeRefs(transfer.MaxSessions),
		RunE: with(a.recordings, func(command *cobra.Command, names []string, s recordings) error {
			if path == "" {
				return usagef("bundle needs a file to write: add -o FILE")
			}
			if path == "-" && (a.json || isTerminal(a.stdout)) {
				return usagef("-o - writes the bundle to standard output, which must be a pipe or a file, without --json")
			}
			export, err := s.Prepare(command.Context(), names, options)
			if err != nil {
				return err
			}
			defer export.Release()
			result := bundleResult{Path: path, Snapshots: export.Snapshots, Sessions: jsonview.NewSessions(export.Sessions)}
			if path == "-" {
				path = "standard output"
				result.Bytes, err = bundle.Write(command.Context(), a.stdout, s, export)
			} else {
				result.Bytes, err = bundle.WriteFile(command.Context(), path, s, export)
			}
			if err != nil {
				return err
			}
			for _, warning := range export.Warnings {
				a.say(warning)
			}
			var written []string
			for _, session := range export.Sessions {
				written = append(written, session.Name)
			}
			memory := "no memory snapshots"
			if export.Snapshots > 0 {
				memory = termtext.Count(export.Snapshots, "memory snapshot")
			}
			return a.report(result, "wrote %s to %s (%s, %s)", strings.Join(written, ", "), path, termtext.Bytes(result.Bytes), memory)
		}),
	}
	command.Flags().StringVarP(&path, "output", "o", "", "the `FILE` to write, or - for standard output")
	command.Flags().BoolVar(&options.WithMemory, "with-memory", false, "include memory snapshots, with whatever secrets they hold")
	command.Flags().BoolVar(&options.AllowSecrets, "allow-secrets", false, "write the bundle although it holds secrets, or what looks like credentials")
	return command
}
