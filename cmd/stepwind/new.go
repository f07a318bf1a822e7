package main

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// sandboxFlags describe a new session.
type sandboxFlags struct {
	request api.NewSession
	local   client.Local
	labels  []string
}

func (f *sandboxFlags) addTo(flags *pflag.FlagSet) {
	f.request.MemoryBytes, f.request.DiskBytes, f.request.MaxOutputBytes = api.DefaultMemory, api.DefaultDisk, api.DefaultMaxOutput
	f.addMachineTo(flags)
	flags.StringVar(&f.local.Workspace, "workspace", "", "copy this `DIR`ectory into the workspace; it is never written")
	flags.StringArrayVar(&f.local.Exclude, "exclude", nil, "leave files out of the workspace's copy, by a `PATTERN` as in .gitignore or .stepwindignore; repeatable")
	flags.StringArrayVar(&f.local.With, "with", nil, "show this machine's `PATH`, a folder or a program, read-only on the host image; repeatable")
	flags.BoolVar(&f.local.NoToolchain, "no-toolchain", false, "keep what your PATH and the project lead to, such as pyenv or nvm, out of the host image")
	flags.IntVar(&f.request.CPUs, "cpus", api.DefaultCPUs, "the number of CPUs")
	flags.Var((*sizeFlag)(&f.request.MemoryBytes), "memory", "the sandbox's memory")
	flags.Var((*sizeFlag)(&f.request.DiskBytes), "disk", "room for the files that the sandbox writes")
	flags.IntVar(&f.request.Processes, "processes", api.DefaultProcesses, "the most processes and threads at once")
	flags.Var((*sizeFlag)(&f.request.MaxOutputBytes), "max-output", "how much is kept of each step's stdout, and of its stderr")
	addGrantFlags(flags, &f.request.AllowHosts, &f.local)
	addSharedFlag(flags, &f.request.Shared)
	flags.StringVar(&f.request.WorkDir, "workdir", "", "the workspace's `PATH` in the sandbox (default the image's, else /workspace)")
	flags.StringVar(&f.request.User, "user", "", "run commands as this `USER[:GROUP]` (default the image's, else root)")
	flags.StringArrayVar(&f.request.Env, "env", nil, "set a variable, as `KEY=VALUE`; repeatable")
	flags.StringVar(&f.request.Task, "task", "", "`TEXT` that says what the session is for")
	flags.StringArrayVar(&f.labels, "label", nil, "label the session, as `KEY=VALUE`; repeatable")
}

// addMachineTo adds only the flags that say what to run on.
func (f *sandboxFlags) addMachineTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.request.Backend, "backend", api.AutoBackend, "the `BACKEND`: auto, firecracker, gvisor or qemu")
	flags.StringVar(&f.local.Image, "image", "", "the `IMAGE`: host, a directory, a tar file or a registry reference (default host on Linux)")
	flags.StringVar(&f.local.Kernel, "kernel", "", "the Linux kernel `FILE` for firecracker or qemu (default an installed one)")
}

func (f *sandboxFlags) addPausedTo(flags *pflag.FlagSet) {
	flags.BoolVar(&f.request.Paused, "paused", false, "hold the first call at a breakpoint")
}

// parse completes the request, once the flags have been read.
func (f *sandboxFlags) parse() (err error) {
	if f.request.Labels, err = parsePairs("label", f.labels); err == nil {
		_, err = parsePairs("env", f.request.Env)
	}
	return err
}

func (a *app) newSession(ctx context.Context, c *client.Client, f *sandboxFlags) (session jsonview.Session, err error) {
	if err := f.parse(); err != nil {
		return session, err
	}
	return c.NewFrom(ctx, f.local, f.request, a.notices())
}

func (a *app) newCommand() *cobra.Command {
	var flags sandboxFlags
	command := &cobra.Command{
		Use:   "new NAME",
		Short: "Start a session in a new sandbox",
		Example: `  stepwind new scratch
  stepwind new fix-auth --workspace . --task "Fix the token expiry test"
  stepwind new light --workspace . --exclude /data --with ~/tools/protoc
  stepwind new slim --image python:3.12-slim --memory 1G --env DEBUG=1
  stepwind new deps --allow packages --allow-host github.com
  stepwind new bot --secret API_KEY --allow-host api.example.com
  stepwind new learner --shared /workspace/.claude/memory=team-memory
  stepwind new vm --backend firecracker --image python:3.12-slim`,
		Args: takes("NAME"),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			flags.request.Name = args[0]
			session, err := a.newSession(command.Context(), c, &flags)
			if err != nil {
				return err
			}
			return a.report(session, "started %s on %s; run a step with `stepwind exec %[1]s -- COMMAND`", session.Name, session.Backend)
		}),
	}
	flags.addTo(command.Flags())
	flags.addPausedTo(command.Flags())
	return command
}
