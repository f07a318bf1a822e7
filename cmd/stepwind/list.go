package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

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
	var samples bool
	var paging remote.ListOptions
	command := &cobra.Command{
		Use:   "list",
		Short: "List sessions, the most recently changed first",
		Example: `  stepwind list
  stepwind list --where model=small --where verdict=fail --json
  stepwind list --where ending=crashed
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
			if hidden := len(all); !samples && !asksForSamples(wanted) {
				all = slices.DeleteFunc(slices.Clone(all), sessions.Session.IsSample)
				if hidden -= len(all); hidden > 0 && !a.json {
					defer a.sayf("left out %s, which --samples lists", termtext.Count(hidden, "sample"))
				}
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
	command.Flags().StringArrayVar(&where, "where", nil, "keep sessions with this label, name, backend, image, verdict or ending, as `KEY=VALUE`; repeatable")
	command.Flags().BoolVar(&samples, "samples", false, "also list the samples that why and retry --samples took")
	command.Flags().StringVar(&address, "remote", "", "list the sessions of this `REMOTE`, by name")
	command.Flags().IntVar(&paging.Limit, "limit", 0, "with --remote, stop after `N` sessions")
	command.Flags().StringVar(&paging.After, "after", "", "with --remote, start after this `NAME`")
	return command
}

func asksForSamples[V any](wanted map[string]V) bool {
	return slices.ContainsFunc([]string{sessions.SampleOf, sessions.SampleFrom, sessions.SampleExperiment, "name"}, func(key string) bool {
		_, asked := wanted[key]
		return asked
	})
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
		a.sayOffers(context.Background())
		return nil
	default:
		a.say("no session matches")
		return nil
	}
	return a.print(listed, func(p *page) {
		rows := p.headings("NAME", "STEPS", "OUTCOME", "ENDING", "STATE", "BACKEND", "SIZE", "CHANGED", "FROM", "TASK")
		for _, s := range listed {
			from := ""
			if names[s.ParentID] != "" && s.ForkStep != nil {
				from = fmt.Sprint(names[s.ParentID], "@", *s.ForkStep)
			}
			rows = append(rows, []string{
				p.paint(bold, s.Name), fmt.Sprint(s.Steps), p.outcome(s.Session), p.ending(s.Session), s.State, termtext.Line(cmp.Or(s.Backend, "-")),
				termtext.Bytes(s.StoredBytes), humanize.Time(s.Updated), from, gist(s.Task),
			})
		}
		if !slices.ContainsFunc(listed, func(s listedSession) bool { return s.Ending != "" }) {
			rows[0][3] = "" // a column with nothing in it takes no room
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
	case s.Imported != nil: // an agent's last command says nothing of its task
		return p.paint(dim, "ungraded")
	case s.LastExitCode != nil:
		return fmt.Sprint("exit ", *s.LastExitCode)
	}
	return "-"
}

func (p *page) ending(s jsonview.Session) string {
	if s.Ending == string(sessions.Submitted) {
		return s.Ending
	}
	return p.paint(yellow, termtext.Line(s.Ending))
}

// runEnd prints how a run stopped, and the tests that its grader saw fail.
func (p *page) runEnd(s jsonview.Session) {
	const listed = 20
	if s.Ending != "" && s.EndingDetail != "" {
		p.linef("Ending: %s (%s)", p.ending(s), termtext.Line(s.EndingDetail))
	} else if s.Ending != "" {
		p.linef("Ending: %s", p.ending(s))
	}
	shown := s.FailingTests[:min(len(s.FailingTests), listed)]
	for _, name := range shown {
		p.linef("Failing: %s", p.paint(red, termtext.Line(name)))
	}
	if more := s.FailedTests - len(shown); more > 0 {
		p.linef("Failing: and %d more", more)
	}
}
