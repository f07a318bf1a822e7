package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
)

func (a *app) imageBuildCommand() *cobra.Command {
	var sandbox sandboxFlags
	var request api.Build
	var file string
	var args []string
	command := &cobra.Command{
		Use:   "build DIR --name NAME",
		Short: "Build a Dockerfile as a recorded session, without Docker",
		Long: `Build the Dockerfile in a folder by running it as a session, so that a broken build can be
opened like any other. Steps that an earlier build has stored are reused. The result works
with --image, in FROM and as an E2B template. A build has no network unless you grant it.`,
		Example: `  stepwind image build . --name app --allow packages
  stepwind image build task --name task --build-arg VERSION=3 --target test
  stepwind new work --image app`,
		Args: takes("DIR"),
		RunE: with(a.client, func(command *cobra.Command, dirs []string, c *client.Client) (err error) {
			if request.Name == "" {
				return usagef("give the image a --name")
			}
			if request.Args, err = parsePairs("build-arg", args); err != nil {
				return err
			}
			request.Sandbox = sandbox.request
			listener, flush := a.stepListener()
			built, err := c.BuildFrom(command.Context(), dirs[0], file, sandbox.local, request, listener)
			if err := errors.Join(err, flush()); err != nil {
				return err
			}
			return a.report(built, "built %s, recorded as %s; start from it with `stepwind new NAME --image %[1]s`", built.Name, built.Session)
		}),
	}
	flags := command.Flags()
	flags.StringVar(&request.Name, "name", "", "the image's `NAME`")
	flags.StringVarP(&file, "file", "f", "", "the Dockerfile's `PATH` (default Dockerfile in DIR)")
	flags.StringArrayVar(&args, "build-arg", nil, "give an ARG its value, as `KEY=VALUE`; repeatable")
	flags.StringVar(&request.Target, "target", "", "build this `STAGE` (default the last)")
	flags.BoolVar(&request.NoCache, "no-cache", false, "run every instruction, even if its step is stored")
	sandbox.addSomeTo(flags, "image", "secret", "env", "task", "label")
	return command
}
