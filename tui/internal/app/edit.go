package app

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// OfferEdit offers to record what the user saved in an editor, as a step that writes a file.
// The draft stays on disk until it is recorded or discarded.
func (e *Env) OfferEdit(at sessions.Position, name string, draft ui.Draft) {
	kept := "Your edit is kept in " + draft.File
	if !at.Step.HasFiles {
		e.Tell("Not recorded", fmt.Sprintf("A transcript has no sandbox to make the edit in: %s reruns it in one.\n\n%s", keys.Rerun, kept))
		return
	}
	write := api.Write{Path: name, ContentBase64: []byte(draft.Text)}
	held := e.Catalog.WouldHold(at.Session.ID, "write "+name)
	where := fmt.Sprintf("as step %d of %s", at.Step.Number+1, at.Session.Name)
	if session, _ := e.Catalog.Session(at.Session.ID); session.Head != at.Step.ID || held {
		where = fmt.Sprintf("on a new branch from %s, %s", at, at.BranchName(e.Catalog.taken))
	}
	record := func(session sessions.Session) {
		var step jsonview.Step
		e.Attempt("Writing "+name, func(ctx context.Context, listener api.Listener) (err error) {
			step, err = e.Client.Write(ctx, session.Name, write, listener)
			if err == nil && (step.ExitCode == nil || *step.ExitCode != 0) {
				err = errors.New(strings.TrimSpace(step.Stderr))
			}
			return err
		}, func(err error) {
			if err != nil {
				e.Tell("Not recorded", fmt.Sprintf("%v\n\n%s", err, kept))
				return
			}
			e.Say("Recorded the edit as " + session.Ref(step.Step))
			draft.Discard()
		})
	}
	e.Choose("Record the edit", fmt.Sprintf("Write %s %s?\n\n%s until you decide.", name, where, kept),
		ui.Choice{Key: "y", Label: "record", Do: func() { e.continueFrom(at, held, record) }},
		ui.Choice{Key: "n", Label: "not now", Do: func() { e.Say(kept) }},
		ui.Choice{Key: "d", Label: "discard", Do: draft.Discard})
}
