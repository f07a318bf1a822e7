package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/apply"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/files"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/store"
)

func (a *app) applyCommand() *cobra.Command {
	var dryRun, undo bool
	var conflicts string
	command := &cobra.Command{
		Use:   "apply REF [DIR]",
		Short: "Merge a session's work into your own folder",
		Long: `Merge what the session changed in its workspace, up to REF, into DIR. DIR defaults to the folder
that the workspace came from, if the session was made in this store.

Your own edits since then stay, and new files that git ignores are left out. Applying a later step
brings only the rest. A conflict changes no file, and exits with 1. Nothing is written outside DIR,
through a symlink or inside a .git.

--undo takes back the last apply: to DIR, to REF's folder, to the folder that you are in, or
failing those, to any.`,
		Example: `  stepwind apply fix --dry-run
  stepwind apply fix
  stepwind apply fix@3 ~/src/project --conflicts markers
  stepwind apply --undo`,
		Args: func(command *cobra.Command, args []string) error {
			if undo {
				return takes("[REF]", "[DIR]")(command, args)
			}
			return takes("REF", "[DIR]")(command, args)
		},
		ValidArgsFunction: func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 1 {
				return nil, cobra.ShellCompDirectiveFilterDirs
			}
			return a.completeRefs(1)(command, args, typed)
		},
		RunE: func(command *cobra.Command, args []string) error {
			if conflicts != "fail" && conflicts != "markers" {
				return usagef("--conflicts is fail or markers, and not %q", conflicts)
			}
			own, err := a.ownStoreDir()
			if err != nil {
				return err
			}
			prepare := a.prepareApply
			if undo {
				prepare = a.prepareUndo
			}
			plan, err := prepare(command.Context(), args, apply.Options{Store: own, Markers: conflicts == "markers"})
			if err != nil {
				return err
			}
			refusal := plan.Refusal()
			if refusal == nil && !dryRun {
				if err := plan.Run(command.Context()); err != nil {
					return err
				}
			}
			if err := a.printApplied(plan, applied{DryRun: dryRun, Undo: undo, Written: refusal == nil && !dryRun}); err != nil {
				return err
			}
			if refusal != nil || len(plan.Conflicts) == 0 {
				return refusal
			}
			if dryRun {
				return fmt.Errorf("there would be %s to settle", termtext.Count(len(plan.Conflicts), "conflict"))
			}
			return fmt.Errorf("settle %s by hand: text files have markers, and the others are as they were last changed", termtext.Count(len(plan.Conflicts), "conflict"))
		},
	}
	command.Flags().BoolVar(&dryRun, "dry-run", false, "list what would change, and change nothing")
	command.Flags().BoolVar(&undo, "undo", false, "take back the last apply")
	command.Flags().StringVar(&conflicts, "conflicts", "fail", "`HOW` to treat conflicts: fail, or write them with git's markers")
	return command
}

// ownStoreDir is the store on this machine, even when the sessions are on a server.
func (a *app) ownStoreDir() (string, error) {
	if a.storeDir != "" {
		return a.storeDir, nil
	}
	return store.DefaultDir()
}

// applyTarget finds the step and the folder that REF [DIR] name.
func (a *app) applyTarget(args []string) (reader sessions.Reader, at sessions.Position, dir string, err error) {
	if reader, at, err = a.resolve(args[0]); err != nil {
		return nil, at, "", err
	}
	if len(args) == 2 {
		return reader, at, args[1], nil
	}
	dir, err = apply.DefaultDir(at.Session, !a.remote())
	return reader, at, dir, err
}

func (a *app) prepareApply(ctx context.Context, args []string, options apply.Options) (*apply.Plan, error) {
	reader, at, dir, err := a.applyTarget(args)
	if err != nil {
		return nil, err
	}
	options.Dir = dir
	return apply.Prepare(ctx, reader, files.Reader(reader, a.imageFiles()), at, options)
}

func (a *app) prepareUndo(ctx context.Context, args []string, options apply.Options) (_ *apply.Plan, err error) {
	var at sessions.Position
	if len(args) == 0 {
		here, _ := os.Getwd() // without one, the last apply to any folder is meant
		options.Dir, err = apply.LastDir(options.Store, here)
	} else if _, at, options.Dir, err = a.applyTarget(args); err != nil && at.Session.ID == "" {
		// The session may have been deleted, so a folder alone will do.
		if info, statErr := os.Stat(args[len(args)-1]); statErr == nil && info.IsDir() {
			options.Dir, err = args[len(args)-1], nil
		}
	}
	if err != nil {
		return nil, err
	}
	return apply.PrepareUndo(ctx, at.Session.ID, options)
}

type applied struct {
	Ref    string `json:"ref"`
	Dir    string `json:"dir"`
	Since  int    `json:"since_step"`
	DryRun bool   `json:"dry_run"`
	Undo   bool   `json:"undo"`
	// Written is false after a dry run, and after a conflict that changed no file.
	Written   bool             `json:"written"`
	Changes   []appliedFile    `json:"changes"`
	Conflicts []appliedFile    `json:"conflicts"`
	Omitted   []string         `json:"omitted"`
	LeftOut   diffview.LeftOut `json:"left_out"`
}

type appliedFile struct {
	Path       string `json:"path"`
	PathBase64 []byte `json:"path_base64,omitempty"`
	Change     string `json:"change,omitempty"`
	From       string `json:"from,omitempty"`
	Merged     bool   `json:"merged,omitempty"`
	Reason     string `json:"reason,omitempty"`
}

func (a *app) printApplied(plan *apply.Plan, out applied) error {
	out.Ref, out.Dir, out.Since, out.LeftOut, out.Omitted = plan.Ref, plan.Dir, plan.Since, plan.LeftOut, jsonview.List(plan.Omitted)
	out.Changes, out.Conflicts = []appliedFile{}, []appliedFile{}
	var text strings.Builder
	for _, c := range plan.Changes {
		file := appliedFile{Change: c.Op.String(), From: c.From, Merged: c.Merged}
		file.Path, file.PathBase64 = jsonview.Text(c.Path)
		out.Changes = append(out.Changes, file)
		line := c.Path
		if c.From != "" {
			line = c.From + " -> " + line
		}
		if c.Merged {
			line += " (merged with your edits)"
		}
		if out.Written || out.DryRun {
			fmt.Fprintf(&text, "%-8s  %s\n", c.Op, termtext.Line(line))
		}
	}
	for _, c := range plan.Conflicts {
		file := appliedFile{Reason: c.Reason}
		file.Path, file.PathBase64 = jsonview.Text(c.Path)
		out.Conflicts = append(out.Conflicts, file)
		fmt.Fprintf(&text, "conflict  %s\n", termtext.Line(c.Path+": "+c.Reason))
	}
	if a.json {
		return a.printJSON(out)
	}
	_, err := a.stdout.WriteString(text.String())
	if leftOut := plan.LeftOut.String(); leftOut != "" {
		a.say("left out " + leftOut)
	}
	if len(plan.Omitted) > 0 {
		a.sayf("left out %s that apply never writes, such as %s", termtext.Count(len(plan.Omitted), "path"), plan.Omitted[0])
	}
	switch count := termtext.Count(len(plan.Changes), "change"); {
	case out.DryRun:
		a.sayf("this would make %s in %s", count, plan.Dir)
	case !out.Written:
	case out.Undo:
		a.sayf("took %s back out of %s", plan.Ref, plan.Dir)
	case len(plan.Changes)+len(plan.Conflicts) == 0 && plan.Since > 0: // the user may have taken some of it out since
		a.sayf("nothing to apply: %s was given the work of %s before; to have it again, first run `stepwind apply --undo`", plan.Dir, plan.Ref)
	case len(plan.Changes)+len(plan.Conflicts) == 0:
		a.sayf("nothing to apply: %s has all that %s changed", plan.Dir, plan.Ref)
	default:
		a.sayf("applied %s to %s; `stepwind apply --undo` goes back", plan.Ref, plan.Dir)
	}
	return err
}
