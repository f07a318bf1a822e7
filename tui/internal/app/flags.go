package app

import (
	"context"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/rank"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// maxFlaggedSteps bounds the runs that are looked through for flags, which reads every trace.
const maxFlaggedSteps = 2000

// sessionFlags are the flags of one session, by step ID. They stay while a newer head is looked through.
type sessionFlags struct {
	loading ui.Memo
	byStep  map[string][]rank.Flag
}

// Flags returns what deserves a second look in a session's step, once that has been worked out.
func (e *Env) Flags(sessionID string, step *sessions.Step) []rank.Flag {
	session, ok := e.Catalog.Session(sessionID)
	if !ok || session.Steps > maxFlaggedSteps {
		return nil
	}
	if e.flags == nil {
		e.flags = map[string]*sessionFlags{}
	}
	found := e.flags[sessionID]
	if found == nil {
		found = new(sessionFlags)
		e.flags[sessionID] = found
	}
	if reader := e.Reader; !found.loading.Busy() && found.loading.Stale(session.Head) {
		ui.Start(e.Loop, &found.loading.Task, "", func(ctx context.Context) (map[string][]rank.Flag, error) {
			return findFlags(ctx, reader, session)
		}, func(byStep map[string][]rank.Flag, _ error) { found.byStep = byStep }) // a step that cannot be read says so itself
	}
	return found.byStep[step.ID]
}

// FlagMark returns the sign for a row whose step has flags, or nothing.
func (e *Env) FlagMark(sessionID string, step *sessions.Step) string {
	if len(e.Flags(sessionID, step)) == 0 {
		return ""
	}
	return e.Theme.Warn.And(ui.Bold).Paint("▲")
}

func findFlags(ctx context.Context, r sessions.Reader, session sessions.Session) (map[string][]rank.Flag, error) {
	head, err := r.Step(session.Head)
	if err != nil {
		return nil, err
	}
	run, err := diffview.LoadRun(r, sessions.Position{Session: session, Step: head})
	if err != nil {
		return nil, err
	}
	flags, err := rank.FindFlags(ctx, r, run)
	byStep := map[string][]rank.Flag{}
	for _, flag := range flags {
		id := run.Steps[flag.Step].ID
		byStep[id] = append(byStep[id], flag)
	}
	return byStep, err
}

// FlagLines spells out a step's flags.
func (e *Env) FlagLines(sessionID string, step *sessions.Step) (lines ui.Lines) {
	for _, flag := range e.Flags(sessionID, step) {
		lines.Field(e.Theme.Warn.Paint("▲ "), e.Theme.Warn, flag.Kind.String()+": "+flag.Evidence)
	}
	return lines
}
