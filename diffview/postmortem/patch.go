package postmortem

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/patch"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/secret"
)

// maxPatch bounds a run's final patch, in bytes.
const maxPatch = 1 << 20

// patch returns the workspace's change over a run, and a note on what it lacks.
func (w *writer) patch(ctx context.Context, run diffview.Run) (text, note string, err error) {
	if !run.Step.HasFiles {
		return w.submission(run)
	}
	start := sessions.Position{Session: run.Session, Step: run.Steps[0]}
	state, err := diffview.WorkspaceChanges(ctx, w.reader, start, run.Position, diffview.Options{})
	if err != nil {
		return "", "", err
	}
	var written boundedText
	summary, err := patch.Write(ctx, &written, w.reader, run.Session.Config.WorkDir, state.Changes)
	switch leftOut := state.LeftOut.String(); {
	case errors.Is(err, errFull), errors.Is(err, sessions.ErrInvalid):
		return "", fmt.Sprintf("The patch, of %s, is too large for a report. `stepwind patch` prints it.", termtext.Count(len(state.Changes), "file")), nil
	case err != nil:
		return "", "", err
	case summary.Files == 0:
		note = "The workspace did not change."
	case leftOut != "":
		note = "Left out: " + leftOut + "."
	}
	text, caveat := patchText(written.text.String())
	return text, strings.TrimSpace(note + " " + caveat), nil
}

// submission returns the diff that an imported run handed in.
func (w *writer) submission(run diffview.Run) (text, note string, err error) {
	diff, err := sessions.Submission(w.reader, run.Step.Record)
	switch {
	case diff == "":
		return "", "The transcript does not show the final files. `stepwind rerun` runs it again in a sandbox, which does.", err
	case len(diff) > maxPatch:
		return "", "The patch that the agent submitted is too large for a report. `stepwind patch` prints it.", err
	}
	text, caveat := patchText(diff)
	return text, strings.TrimSpace("This is the patch that the agent submitted. " + caveat), err
}

// patchText keeps a patch whole, and says if making it safe to show has kept it from applying.
func patchText(exact string) (text, caveat string) {
	exact = strings.TrimSuffix(exact, "\n")
	if text = termtext.Source(secret.Mask(exact)); text != exact {
		caveat = "Secrets are masked and control characters spelled out, so it will not apply as it stands. `stepwind patch` prints one that does."
	}
	return text, caveat
}

var errFull = errors.New("the text is too long")

type boundedText struct{ text strings.Builder }

func (b *boundedText) Write(data []byte) (int, error) {
	if b.text.Len()+len(data) > maxPatch {
		return 0, errFull
	}
	return b.text.Write(data)
}
