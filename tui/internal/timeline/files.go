package timeline

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stepwind/stepwind/diffview/provenance"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/files"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// Decoding a trace cannot be cancelled, so a huge one waits to see whether the cursor stays.
const (
	hugeTrace      = 10_000
	hugeTraceDelay = 120 * time.Millisecond
)

// filesPane is the step's changes, or else a browser of all of its files.
type filesPane struct {
	*Screen
	changes  *files.Changes
	browser  *files.Browser
	browsing bool

	loading ui.Memo
	set     files.ChangeSet
	// trace belongs to the step of set.
	trace sessions.Trace
	// sought is a search whose matching file is to be selected once the step has been read.
	sought ui.Query
}

func newFilesPane(s *Screen) *filesPane {
	p := &filesPane{Screen: s, changes: files.NewChanges(s.env), browser: files.NewBrowser(s.env)}
	enter := func() { s.frame.Focus(s.viewer) }
	p.changes.Enter, p.browser.Enter = enter, enter
	p.changes.Attended = func() bool { return s.frame.Focused() == p || s.frame.Focused() == s.viewer }
	return p
}

// load reads the trace of the step under the cursor, or the changes of the turn.
func (p *filesPane) load() {
	at, missing, t := p.at, p.missing, p.steps.current().turn
	if missing != "" && p.running() == nil && p.heldHere() == nil || !p.loading.Stale(turnKey{at.Step.ID, t.first}) {
		return
	}
	unknown := provenance.FilesUnknown(at.Step.Record)
	ui.Start(p.env.Loop, &p.loading.Task, "", func(ctx context.Context) (sessions.Trace, error) {
		if t.exists() {
			work, err := readTurn(ctx, p.env.Reader, at.Step.ID, t)
			unknown = work.filesUnknown
			return sessions.Trace{Files: work.files}, err
		}
		if at.Step.Counts.Changed() > hugeTrace {
			select {
			case <-time.After(hugeTraceDelay):
			case <-ctx.Done():
				return sessions.Trace{}, ctx.Err()
			}
		}
		return at.Step.LoadTrace(p.env.Reader)
	}, func(trace sessions.Trace, err error) {
		p.trace = trace
		p.set = files.ChangeSet{At: at, Files: trace.Files, Read: trace.Read, Span: stepSpan(cmp.Or(t.first, at.Step.Number), at.Step.Number), Empty: "No files changed"}
		switch {
		case err != nil:
			p.set.Empty = err.Error()
		case missing != "":
			p.set.Empty = "Files show once the step has ended"
		case unknown:
			p.set.Empty = fmt.Sprintf("Unknown: a transcript does not show what a command did to files. %s reruns it in a sandbox.", keys.Rerun)
		case !at.Step.HasFiles && at.Step.Number == 0:
			p.set.Empty = "A transcript does not show the files at the start"
		}
		if p.changes.Show(p.set); p.browsing && missing == "" {
			p.browser.Show(p.set)
		}
		p.wantMatch(p.sought)
	})
}

// wantMatch selects the first of the step's paths that matches a search.
func (p *filesPane) wantMatch(query ui.Query) {
	if p.sought = query; p.loading.Busy() || query.Empty() {
		return
	}
	p.sought = ui.Query{}
	p.want(matchingPath(p.set.Files, p.set.Read, query))
}

func (p *filesPane) toggle() {
	if !p.browsing && !p.set.At.Step.HasFiles {
		p.env.Refuse("This step has no recorded files to browse")
		return
	}
	selected := p.subject().Path
	if p.browsing = !p.browsing; p.browsing {
		p.frame.Focus(p)
	}
	p.want(selected)
}

// want selects a path in both lists.
func (p *filesPane) want(name string) {
	if name != "" {
		p.changes.Want(name)
		p.browser.Want(name)
	}
	if p.browsing {
		p.browser.Show(p.set)
	}
}

func (p *filesPane) list() interface {
	ui.Pane
	Subject() files.Subject
} {
	if p.browsing {
		return p.browser
	}
	return p.changes
}

func (p *filesPane) subject() files.Subject { return p.list().Subject() }

// Draw implements ui.Pane.
func (p *filesPane) Draw(width, height int, focused bool) ui.Box {
	box := p.list().Draw(width, height, focused)
	p.env.Theme.Waiting(&box, &p.loading.Task)
	return box
}

// Actions implements ui.Pane.
func (p *filesPane) Actions() []ui.Action {
	actions := slices.Concat(p.list().Actions(), ui.Drives(p.viewer), p.viewer.Shared())
	if p.browsing {
		actions = append(actions, ui.On(keys.Back, p.toggle))
	}
	return actions
}

// Scroll implements ui.Pane.
func (p *filesPane) Scroll(rows int) { p.list().Scroll(rows) }

// Click implements ui.Pane.
func (p *filesPane) Click(row int) { p.list().Click(row) }
