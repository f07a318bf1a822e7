package main

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/recorder/e2b"
)

// e2bMachines is the daemon's cap if one of these commands starts it. Harnesses run many sandboxes at once.
const e2bMachines = "64"

// addSomeTo adds the flags of `new`, less those named and those about a workspace.
func (f *sandboxFlags) addSomeTo(flags *pflag.FlagSet, without ...string) {
	all, skip := pflag.NewFlagSet("", pflag.PanicOnError), map[string]bool{}
	for _, name := range append(without, "workspace", "exclude", "workdir", "user", "shared") {
		skip[name] = true
	}
	f.addTo(all)
	all.VisitAll(func(flag *pflag.Flag) {
		if !skip[flag.Name] {
			flags.AddFlag(flag)
		}
	})
}

func (a *app) newE2B(ctx context.Context, c *client.Client, flags *sandboxFlags, token string, settings api.E2B) (_ *e2b.Server, err error) {
	if err := flags.parse(); err != nil {
		return nil, err
	}
	if _, set := os.LookupEnv(capVariable); !set {
		defer os.Unsetenv(capVariable)
		if err := os.Setenv(capVariable, e2bMachines); err != nil {
			return nil, err
		}
	}
	if settings.Sandbox, err = c.Complete(ctx, flags.local, flags.request, a.notices()); err != nil {
		return nil, err
	}
	return e2b.New(ctx, c, token, settings)
}

func (a *app) e2bCommand() *cobra.Command {
	var flags sandboxFlags
	command := &cobra.Command{
		Use:   "e2b -- PROGRAM...",
		Short: "Record a program that is written for E2B, with no change to it",
		Long: `Serve E2B's API on loopback, set the variables that its SDKs read, and run a program.
Each sandbox that the program creates is a session here. The flags describe the default
template, and the hosts that they grant are all that any sandbox may reach.

The exit code is the program's own, or 125 if Stepwind itself fails.`,
		Example: `  stepwind e2b -- python my_agent.py
  stepwind e2b --allow packages --memory 2G -- npm start`,
		Args:        takes("PROGRAM..."),
		Annotations: failsWith(exitOwnFailure),
		RunE: with(a.localClient, func(command *cobra.Command, args []string, c *client.Client) error {
			// The program may still need its sandboxes after a Ctrl-C, if only to kill them.
			ctx, stop := context.WithCancel(context.WithoutCancel(command.Context()))
			defer stop()
			token := os.Getenv("E2B_API_KEY") // a program may have it from elsewhere too
			if len(token) < 16 {
				token = rand.Text()
			}
			server, err := a.newE2B(ctx, c, &flags, token, api.E2B{Domain: e2b.DefaultDomain, Pull: true})
			if err != nil {
				return err
			}
			return server.ServeLocally(ctx, defaultMaxRequest, func(env []string) error { return a.runProgram(args, env) })
		}),
	}
	command.Flags().SetInterspersed(false)
	flags.addSomeTo(command.Flags())
	return command
}

// runProgram runs one on this terminal, and ends as it does.
func (a *app) runProgram(args, env []string) error {
	program := exec.Command(args[0], args[1:]...)
	program.Env, program.Stdin, program.Stdout, program.Stderr = append(os.Environ(), env...), a.stdin, a.stdout, a.stderr
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(signals)
	if err := program.Start(); err != nil {
		return err
	}
	go func() {
		for received := range signals {
			if received != os.Interrupt || !isTerminal(a.stdin) { // a terminal sends its Ctrl-C to both
				_ = program.Process.Signal(received) // it may have just ended
			}
		}
	}()
	err := program.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
			return exitCode(128 + status.Signal())
		}
		return exitCode(exit.ExitCode())
	}
	return err
}
