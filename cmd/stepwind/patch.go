package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions"
)

func (a *app) patchCommand() *cobra.Command {
	var options diffview.Options
	var relative bool
	command := &cobra.Command{
		Use:   "patch REF [REF]",
		Short: "Print the workspace's change as a patch for git apply",
		Long: `Print how the workspace changed from step 0 to REF, or from the first REF to the second,
as a patch that git apply accepts. It carries binary files, symlinks, executable bits and
renames. Caches and the files that git ignores are left out, and counted on standard error.

To merge the change into a folder that has edits of its own, use stepwind apply.`,
		Example: `  stepwind patch fix | git apply
  stepwind patch fix@3 fix@7 --path src > fix.patch`,
		Args:              takes("REF", "[REF]"),
		ValidArgsFunction: a.completeRefs(2),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			request := api.Patch{
				Strict: options.Strict, Ignore: options.Ignore, Paths: options.Paths, Relative: relative,
				Reveal: a.masking.reveal, MaskCredentials: isTerminal(a.stdout), Stream: !a.json,
			}
			if len(args) == 2 {
				request.From = args[0]
			}
			return a.patch(command.Context(), c, args[len(args)-1], request)
		}),
	}
	addViewFlags(command.Flags(), &options, "include caches, and the files that git ignores")
	command.Flags().BoolVar(&relative, "relative", false, "start paths at the workspace, and not at the top of its repository")
	return command
}

func (a *app) patch(ctx context.Context, c *client.Client, ref string, request api.Patch) error {
	guest := guestWriter(a.stdout)
	out, listener := bufio.NewWriter(guest), a.notices()
	listener.Output = func(chunk sessions.Chunk) { _, _ = out.Write(chunk.Data) } // Flush reports it
	patched, err := api.PatchRoute.Call(ctx, c, ref, request, listener)
	if err = errors.Join(err, out.Flush(), guest.Close()); err != nil {
		return err
	}
	if patched.Masked {
		defer a.say(maskedNotice)
	}
	if a.json {
		return a.printJSON(patched)
	}
	var leftOut diffview.LeftOut
	if json.Unmarshal(patched.LeftOut, &leftOut) == nil && leftOut.String() != "" {
		a.say("left out " + leftOut.String())
	}
	if omitted := patched.Omitted; len(omitted) > 0 {
		a.sayf("left out %s that git cannot express, such as %s", termtext.Count(len(omitted), "change"), omitted[0])
	}
	if patched.Files == 0 {
		a.sayf("the patch from %s to %s is empty", patched.From, patched.To)
	}
	return nil
}
