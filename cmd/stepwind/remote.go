package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer"
	"github.com/stepwind/stepwind/sessions/remote"
)

const remoteHelp = `

A REMOTE is s3://BUCKET/PREFIX or the path of a directory. A bucket takes AWS's usual credentials
and settings, or ?endpoint=URL, region=NAME and profile=NAME after its address.`

func (a *app) pushCommand() *cobra.Command {
	var options remote.PushOptions
	command := &cobra.Command{
		Use:   "push REMOTE SESSION...",
		Short: "Send sessions to a bucket or a directory, for others to pull",
		Long: `Send what a remote lacks of some sessions. Any number of machines can push at once, a push that is
cut short goes on when it is run again, and a name that has diverged is never overwritten.

Memory snapshots are left out unless you ask, since they can hold any secret that the sandbox saw.` + remoteHelp,
		Example: `  stepwind push s3://team/runs fix fix.1
  stepwind push s3://team/runs agent --name ci-1234 --with-memory
  stepwind push /mnt/shared/runs fix`,
		Args: takes("REMOTE", "SESSION..."),
		ValidArgsFunction: func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return nil, cobra.ShellCompDirectiveFilterDirs
			}
			return a.completeRefs(len(args))(command, args[1:], typed)
		},
		RunE: with(a.recordings, func(command *cobra.Command, args []string, s recordings) error {
			_, errDir := os.Stat(args[0])
			if _, err := s.Session(args[0]); err == nil && errDir != nil {
				return usagef("%s is a session, and push takes the REMOTE first; for a new directory of that name, write ./%[1]s", args[0])
			}
			listener, done := a.transferListener()
			r, err := remote.Open(args[0], listener)
			if err != nil {
				return err
			}
			pushed, err := s.Push(command.Context(), r, args[1:], options)
			if done(); err != nil && (len(pushed.Sessions) == 0 || a.json) {
				return err
			}
			return errors.Join(err, a.print(pushed, func(p *page) {
				rows := p.headings("NAME", "STEPS", "SNAPSHOTS", "PUSHED")
				for _, session := range pushed.Sessions {
					rows = append(rows, []string{p.paint(bold, session.Name), fmt.Sprint(session.Steps), fmt.Sprint(session.Snapshots), string(session.Status)})
				}
				p.table(rows)
				p.linef("sent %s in %s", termtext.Bytes(pushed.Bytes), termtext.Count(pushed.Packs, "pack"))
			}))
		}),
	}
	flags := command.Flags()
	flags.StringVar(&options.Name, "name", "", "the session's `NAME` on the remote, or a prefix if there are several")
	flags.BoolVar(&options.WithMemory, "with-memory", false, "include memory snapshots, with whatever secrets they hold")
	flags.BoolVar(&options.AllowSecrets, "allow-secrets", false, "send the sessions even if they hold a secret, or what looks like a credential")
	return command
}

func (a *app) pullCommand() *cobra.Command {
	var options remote.PullOptions
	command := &cobra.Command{
		Use:   "pull REMOTE SESSION...",
		Short: "Fetch sessions from a bucket or a directory",
		Long: `Fetch and verify the steps and files of some sessions. A step's memory, if it was pushed, is
fetched when that step is restored, which needs --trust.

Pulling again moves a session on that has grown. If yours has steps of its own, it stays as it is,
and the remote's arrives as NAME.1.

With --server, the sessions pass through this machine, and memory comes only with --with-memory.` + remoteHelp,
		Example: `  stepwind pull s3://team/runs ci-1234
  stepwind pull /mnt/shared/runs fix --with-memory --trust`,
		Args: takes("REMOTE", "SESSION..."),
		RunE: func(command *cobra.Command, args []string) error {
			if last := args[len(args)-1]; strings.Contains(last, "/") && !strings.Contains(args[0], "/") {
				return usagef("%s cannot name a session, and pull takes the REMOTE first", last)
			}
			listener, done := a.transferListener()
			r, err := remote.Open(args[0], listener)
			if err != nil {
				return err
			}
			pulled, err := a.pull(command.Context(), r, args[1:], options, listener.Notice)
			if done(); err != nil {
				return err
			}
			var imported []importer.Imported
			for _, session := range pulled.Sessions {
				if imported = append(imported, importer.Imported{Session: session.Session, Existed: session.Existed, Added: session.Added}); session.Wanted != "" {
					a.sayf("your %s %s, so the remote's is %s", session.Wanted, session.Apart, session.Name)
				}
			}
			a.sayf("fetched %s", termtext.Bytes(pulled.Bytes))
			return a.printImported(importer.Report{Sessions: imported})
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Name, "name", "", "the session's `NAME` here, or a prefix if there are several")
	flags.BoolVar(&options.WithMemory, "with-memory", false, "fetch every memory snapshot now, for work without the remote")
	flags.BoolVar(&options.Trust, "trust", false, "trust the sessions' memory snapshots, so that restoring them needs no --trust")
	return command
}

func (a *app) pull(ctx context.Context, from *remote.Remote, names []string, options remote.PullOptions, say func(string)) (remote.Pulled, error) {
	if a.remote() {
		c, err := a.client()
		if err != nil {
			return remote.Pulled{}, err
		}
		return c.Pull(ctx, from, names, options, api.Listener{Notice: say})
	}
	s, err := a.store()
	if err != nil {
		return remote.Pulled{}, err
	}
	options.Stop = func(session sessions.Session) error { return a.stopIfLive(ctx, session, say) }
	return from.Pull(ctx, s, names, options)
}

func (a *app) stopIfLive(ctx context.Context, session sessions.Session, say func(string)) error {
	c, err := a.client()
	if err != nil {
		return err
	}
	status, err := c.Status(ctx)
	if slices.ContainsFunc(status.Machines, func(m api.Machine) bool { return m.SessionID == session.ID }) {
		say(fmt.Sprintf("stopping the machine of %s, which the remote's is ahead of", session.Name))
		_, err = c.Stop(ctx, session.ID)
	}
	return err
}

// fetchMemory fetches a step's memory with this shell's credentials, which a recorder that was
// started from another may lack. What it cannot start on is left for the recorder to explain.
func (a *app) fetchMemory(ctx context.Context, ref string, how api.Revive) error {
	s, err := a.store()
	if err != nil || how.FilesOnly {
		return nil
	}
	at, err := sessions.Resolve(s, ref)
	if err != nil {
		return nil
	}
	listener, done := a.transferListener()
	defer done()
	if err = remote.FetchMemory(ctx, s, at, how.Trust, listener); err == nil || errors.Is(err, remote.ErrForeign) {
		return nil
	}
	return fmt.Errorf("%w; --files-only starts afresh with the step's files", err)
}

// transferListener keeps progress to one line on a terminal, which done clears.
func (a *app) transferListener() (listener remote.Listener, done func()) {
	if !isTerminal(a.stderr) {
		return remote.Listener{Notice: a.say}, func() {}
	}
	draw := func(line string) { fmt.Fprint(a.stderr, "\r\x1b[K", line) }
	return remote.Listener{Progress: draw, Notice: func(notice string) {
		draw("")
		a.say(notice)
	}}, func() { draw("") }
}
