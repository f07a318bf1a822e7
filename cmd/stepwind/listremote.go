package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/remote"
)

// remoteSession is a session on a remote. Its "updated" is when it was pushed.
type remoteSession struct {
	jsonview.Session
	Parent    string `json:"parent,omitempty"`
	Snapshots int    `json:"memory_snapshots"`
	Diverged  bool   `json:"diverged"`
}

// listRemote prints each page as it arrives. JSON waits for the last, so that it is whole.
func (a *app) listRemote(ctx context.Context, address string, options remote.ListOptions) error {
	if options.Limit < 0 {
		return usagef("--limit cannot be negative")
	}
	r, err := remote.Open(address, remote.Listener{Notice: a.say})
	if err != nil {
		return err
	}
	var all []remoteSession
	shown := 0
	for listed, failure := range r.List(ctx, options) {
		if err = failure; err != nil {
			break
		}
		views := make([]remoteSession, len(listed))
		for i, s := range listed {
			if views[i] = (remoteSession{jsonview.NewSession(s.Session), s.From, s.Snapshots, s.Diverged}); s.From != "" {
				views[i].ForkStep = &s.Fork
			}
		}
		if shown += len(views); a.json {
			all = append(all, views...)
		} else if err := a.printText(func(p *page) { p.remoteSessions(views, shown == len(views)) }); err != nil {
			return err
		}
	}
	if a.json && (err == nil || shown > 0) {
		return errors.Join(err, a.printJSON(jsonview.List(all)))
	}
	if err == nil && shown == 0 {
		a.say("no session matches")
	}
	return err
}

func (p *page) remoteSessions(views []remoteSession, withHeadings bool) {
	rows := p.headings("NAME", "STEPS", "OUTCOME", "SNAPSHOTS", "BACKEND", "PUSHED", "FROM", "TASK")
	for _, s := range views {
		name, from := p.paint(bold, s.Name), ""
		if s.Diverged {
			name += p.paint(yellow, " (diverged)")
		}
		if s.ForkStep != nil {
			from = fmt.Sprint(s.Parent, "@", *s.ForkStep)
		}
		rows = append(rows, []string{
			name, fmt.Sprint(s.Steps), p.outcome(s.Session), fmt.Sprint(s.Snapshots),
			termtext.Fit(termtext.Line(cmp.Or(s.Backend, "-")), 16), humanize.Time(s.Updated), from, gist(s.Task),
		})
	}
	for i, line := range p.lines(rows) {
		if i > 0 || withHeadings {
			p.linef("%s", line)
		}
	}
}
