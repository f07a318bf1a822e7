package main

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

func (a *app) searchCommand() *cobra.Command {
	var query sessions.Query
	var session string
	var fields []string
	command := &cobra.Command{
		Use:   "search TEXT...",
		Short: "Find text in the steps of all sessions",
		Long: `Find the steps whose command, output, prompt, reasoning, paths, changed lines or processes' arguments hold TEXT.
It matches anywhere, even inside a word, and in either case. No character is special.
With several arguments, a step must hold them all.`,
		Example: `  stepwind search 'No such file'
  stepwind search KeyError pytest --session fix
  stepwind search --in command -- '-rf'`,
		Args: takes("TEXT..."),
		RunE: with(a.recordings, func(command *cobra.Command, args []string, searcher recordings) error {
			query.Phrases = args
			for _, field := range fields {
				query.Fields = append(query.Fields, sessions.Field(field))
			}
			if err := query.Check(); err != nil {
				return usageError{err}
			}
			if query.Limit < 0 {
				return usagef("--limit must not be negative")
			}
			if session != "" {
				_, at, err := a.resolve(session)
				if err != nil {
					return err
				}
				query.Within = &at
			}
			return a.search(command.Context(), searcher, query)
		}),
	}
	command.Flags().StringVar(&session, "session", "", "search only the steps up to this `REF`")
	command.Flags().StringSliceVar(&fields, "in", nil, "search only these `FIELDS`: command, output, prompt, reasoning, path, change, process")
	command.Flags().IntVar(&query.Limit, "limit", 50, "show the newest `N` steps; 0 for all")
	return command
}

type hitView struct {
	Ref     string      `json:"ref"`
	Session string      `json:"session"`
	Step    int         `json:"step"`
	ID      string      `json:"id"`
	Command string      `json:"command"`
	Matches []matchView `json:"matches"`
}

type matchView struct {
	Field   sessions.Field `json:"field"`
	Path    string         `json:"path,omitempty"`
	Removed bool           `json:"removed,omitempty"`
	Text    string         `json:"text"`
}

func (a *app) search(ctx context.Context, searcher sessions.Searcher, query sessions.Query) error {
	quietUntil := time.Now().Add(time.Second)
	query.Progress = func(done, total int) {
		if done < total && time.Now().After(quietUntil) {
			a.sayf("indexed %d of %d new steps", done, total)
			quietUntil = time.Now().Add(3 * time.Second)
		}
	}
	found, err := searcher.Search(ctx, query)
	if err != nil {
		return err
	}
	views := make([]hitView, len(found.Hits))
	for i, hit := range found.Hits {
		views[i] = hitView{hit.String(), hit.Session.Name, hit.Step.Number, hit.Step.ID, hit.Step.Command, nil}
		for _, match := range hit.Matches {
			views[i].Matches = append(views[i].Matches, matchView{match.Field, match.Path, match.Removed, match.Text})
		}
	}
	err = a.print(views, func(p *page) {
		for _, hit := range found.Hits {
			p.hit(hit)
		}
	})
	if found.More {
		a.sayf("these are the newest %d; --limit 0 shows all", query.Limit)
	} else if len(found.Hits) == 0 {
		a.say("no step matches")
	}
	if found.Partial > 0 {
		a.sayf("%s, being very large, could be searched only in part", termtext.Count(found.Partial, "step"))
	}
	return err
}

func (p *page) hit(hit sessions.Hit) {
	p.table(table{{p.paint(bold, hit.String()), cmp.Or(p.command(jsonview.Summarize(hit.Step)), p.paint(dim, "(start)"))}})
	var rows table
	for _, match := range hit.Matches {
		safe := func(text string) string { return termtext.Line(strings.ReplaceAll(text, "\t", " ")) }
		text := safe(match.Text[:match.Start]) + p.paint(yellow, safe(match.Text[match.Start:match.End])) + safe(match.Text[match.End:])
		rows = append(rows, []string{"  " + p.paint(dim, termtext.Line(match.Where(hit.Session))), text})
	}
	p.table(rows)
}
