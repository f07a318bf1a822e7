package main

import (
	"cmp"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/remote"
)

// listedSession adds what only the daemon knows.
type listedSession struct {
	jsonview.Session
	// State is running (a step), held (a call), paused, live (between steps) or stopped.
	State string `json:"state"`
}

func (a *app) listCommand() *cobra.Command {
	var where []string
	var address string
	var paging remote.ListOptions
	command := &cobra.Command{
		Use:   "list",
		Short: "List sessions, the most recently changed first",
		Example: `  stepwind list
  stepwind list --where model=small --where verdict=fail --json
  stepwind list --remote s3://team/runs --limit 50 --after ci-1200`,
		Args: takes(),
		RunE: with(a.client, func(command *cobra.Command, _ []string, c *client.Client) error {
			wanted, err := parsePairs("where", where)
			if err != nil {
				return err
			}
			if paging.Where = wanted; command.Flags().Changed("remote") {
				return a.listRemote(command.Context(), address, paging)
			} else if paging.After != "" || paging.Limit != 0 {
				return usagef("--limit and --after page through a remote: add --remote REMOTE")
			}
			reader, err := a.reader()
			if err != nil {
				return err
			}
			all, err := reader.Sessions()
			if err != nil {
				return err
			}
			status, err := c.Status(command.Context())
			if err != nil {
				return err
			}
			breakpoints, err := c.LiveBreakpoints(command.Context())
			if err != nil {
				return err
			}
			return a.printSessions(all, wanted, status.Machines, breakpoints)
		}),
	}
	command.Flags().StringArrayVar(&where, "where", nil, "keep sessions with this label, name, backend, image or verdict, as `KEY=VALUE`; repeatable")
	command.Flags().StringVar(&address, "remote", "", "list the sessions of this `REMOTE`, by name")
	command.Flags().IntVar(&paging.Limit, "limit", 0, "with --remote, stop after `N` sessions")
	command.Flags().StringVar(&paging.After, "after", "", "with --remote, start after this `NAME`")
	return command
}

func (a *app) printSessions(all []sessions.Session, wanted map[string]string, machines []api.Machine, breakpoints []api.Breakpoints) error {
	states, names := map[string]string{}, map[string]string{}
	for _, machine := range machines {
		if states[machine.SessionID] = "live"; machine.Running != nil {
			states[machine.SessionID] = "running"
		}
	}
	for _, set := range breakpoints {
		if set.Held != nil {
			states[set.SessionID] = "held"
		} else if set.Pause != nil && states[set.SessionID] != "running" {
			states[set.SessionID] = "paused"
		}
	}
	listed := []listedSession{}
	for _, session := range all {
		if names[session.ID] = session.Name; session.Matches(wanted) {
			listed = append(listed, listedSession{jsonview.NewSession(session), cmp.Or(states[session.ID], "stopped")})
		}
	}
	switch {
	case a.json || len(listed) > 0:
	case len(all) == 0:
		a.say("there are no sessions yet: start one with `stepwind new NAME`, or try `stepwind demo`")
		return nil
	default:
		a.say("no session matches")
		return nil
	}
	return a.print(listed, func(p *page) {
		rows := p.headings("NAME", "STEPS", "OUTCOME", "STATE", "BACKEND", "SIZE", "CHANGED", "FROM", "TASK")
		for _, s := range listed {
			from := ""
			if names[s.ParentID] != "" && s.ForkStep != nil {
				from = fmt.Sprint(names[s.ParentID], "@", *s.ForkStep)
			}
			rows = append(rows, []string{
				p.paint(bold, s.Name), fmt.Sprint(s.Steps), p.outcome(s.Session), s.State, termtext.Line(cmp.Or(s.Backend, "-")),
				termtext.Bytes(s.StoredBytes), humanize.Time(s.Updated), from, termtext.Line(s.Task),
			})
		}
		p.table(rows)
	})
}

func (p *page) outcome(s jsonview.Session) string {
	switch {
	case s.VerdictStep != nil:
		return p.paint(yellow, fmt.Sprint(s.Verdict, " at step ", *s.VerdictStep))
	case s.Verdict == "pass":
		return p.paint(green, s.Verdict)
	case s.Verdict != "":
		return p.paint(red, s.Verdict)
	case s.LastExitCode != nil:
		return fmt.Sprint("exit ", *s.LastExitCode)
	}
	return "-"
}
