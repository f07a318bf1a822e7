package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/patch"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

func (a *app) patchCommand() *cobra.Command {
	var options diffview.Options
	command := &cobra.Command{
		Use:   "patch REF [REF]",
		Short: "Print the workspace's change as a patch for git apply",
		Long: `Print how the workspace changed from step 0 to REF, or from the first REF to the second,
as a patch that git apply accepts. It carries binary files, symlinks, executable bits and
renames. Whatever is left out is reported on standard error.`,
		Example: `  stepwind patch fix | git apply
  stepwind patch fix@3 fix@7 --path src > fix.patch`,
		Args:              takes("REF", "[REF]"),
		ValidArgsFunction: a.completeRefs(2),
		RunE:              func(command *cobra.Command, args []string) error { return a.patch(command.Context(), args, options) },
	}
	addViewFlags(command.Flags(), &options, "include caches")
	return command
}

type patchJSON struct {
	Patch       string           `json:"patch"`
	PatchBase64 []byte           `json:"patch_base64,omitempty"`
	Files       int              `json:"files"`
	Omitted     []string         `json:"omitted"`
	LeftOut     diffview.LeftOut `json:"left_out"`
}

func (a *app) patch(ctx context.Context, refs []string, options diffview.Options) error {
	a.masking.asData = !isTerminal(a.stdout)
	defer a.sayIfMasked()
	reader, at, err := a.resolveAll(refs)
	if err != nil {
		return err
	}
	from, to := at[0], at[len(at)-1]
	if len(at) == 1 {
		if from, err = sessions.Resolve(reader, to.Session.Ref(0)); err != nil {
			return err
		}
	}
	state, err := diffview.WorkspaceChanges(ctx, reader, from, to, options)
	if err != nil {
		return err
	}
	workspace := to.Session.Config.WorkDir
	if a.json {
		var text strings.Builder
		summary, err := patch.Write(ctx, &text, reader, workspace, state.Changes)
		if err != nil {
			return err
		}
		out := patchJSON{Files: summary.Files, Omitted: jsonview.List(summary.Omitted), LeftOut: state.LeftOut}
		out.Patch, out.PatchBase64 = jsonview.Text(text.String())
		return a.printJSON(out)
	}

	out := guestWriter(a.stdout)
	summary, err := patch.Write(ctx, out, reader, workspace, state.Changes)
	if err = errors.Join(err, out.Close()); err != nil {
		return err
	}
	if leftOut := state.LeftOut.String(); leftOut != "" {
		a.say("left out " + leftOut)
	}
	if omitted := summary.Omitted; len(omitted) > 0 {
		a.sayf("left out %s that git cannot express, such as %s", termtext.Count(len(omitted), "change"), omitted[0])
	}
	if summary.Files == 0 {
		a.sayf("the patch from %s to %s is empty", from, to)
	}
	return nil
}
