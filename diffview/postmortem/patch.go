package postmortem

import (
	"context"
	"errors"
	"path"
	"strings"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/patch"
	"github.com/stepwind/stepwind/diffview/provenance"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/secret"
)

// maxPatch bounds a run's final patch, in bytes.
const maxPatch = 1 << 20

const tooLarge = "The patch is too large for a report. `stepwind patch` prints it."

// patch returns the workspace's change over a run, and a note on what it lacks.
func (w *writer) patch(ctx context.Context, run diffview.Run) (text, note string, err error) {
	if !run.Step.HasFiles {
		return w.transcriptPatch(ctx, run)
	}
	start := sessions.Position{Session: run.Session, Step: run.Steps[0]}
	state, err := diffview.WorkspaceChanges(ctx, w.reader, start, run.Position, diffview.Options{})
	if err != nil {
		return "", "", err
	}
	if leftOut := state.LeftOut.String(); leftOut != "" {
		note = "Left out: " + leftOut + "."
	}
	if len(state.Changes) == 0 {
		return "", strings.TrimSpace("The workspace did not change. " + note), nil
	}
	return w.writePatch(ctx, run, state.Changes, note)
}

// transcriptPatch returns the diff that an imported run handed in, or else what its edit tools are known to have done.
func (w *writer) transcriptPatch(ctx context.Context, run diffview.Run) (text, note string, err error) {
	submitted, err := sessions.Submission(w.reader, run.Step.Record)
	switch {
	case err != nil:
		return "", "", err
	case len(submitted) > maxPatch:
		return "", tooLarge, nil
	case submitted != "":
		text, note = patchText(submitted, "This is the patch that the agent submitted.")
		return text, note, nil
	}
	net := provenance.Net{}
	for _, step := range run.Steps {
		trace, err := step.LoadTrace(w.reader)
		if err != nil {
			return "", "", err
		}
		net.Add(trace.Files)
	}
	var known []diffview.Change
	for _, change := range net.Changes() {
		if !change.Excerpt && !path.IsAbs(run.Relative(change.Path)) {
			known = append(known, patch.Traced(change)...)
		}
	}
	const rerun = "`stepwind rerun` runs it again in a sandbox, which shows every change."
	if len(known) == 0 {
		return "", "The transcript does not show the final files. " + rerun, nil
	}
	return w.writePatch(ctx, run, known, "These are only the edits to files that the transcript shows whole, and a command may have changed more. "+rerun)
}

func (w *writer) writePatch(ctx context.Context, run diffview.Run, changes []diffview.Change, remark string) (text, note string, err error) {
	var written boundedText
	summary, err := patch.Write(ctx, &written, w.reader, run.Session.Config.WorkDir, changes)
	if errors.Is(err, errFull) || errors.Is(err, sessions.ErrInvalid) {
		return "", tooLarge, nil
	}
	if omitted := len(summary.Omitted); omitted > 0 {
		remark += " A patch cannot express " + termtext.Count(omitted, "other change") + "."
	}
	text, note = patchText(written.text.String(), remark)
	return text, note, err
}

// patchText keeps a patch whole, and says if making it safe to show has kept it from applying.
func patchText(exact, remark string) (text, note string) {
	exact = strings.TrimSuffix(exact, "\n")
	if text = termtext.Source(secret.Mask(exact)); text != exact {
		remark += " Secrets are masked and control characters spelled out, so it will not apply as it stands."
	}
	return text, strings.TrimSpace(remark)
}

var errFull = errors.New("the text is too long")

type boundedText struct{ text strings.Builder }

func (b *boundedText) Write(data []byte) (int, error) {
	if b.text.Len()+len(data) > maxPatch {
		return 0, errFull
	}
	return b.text.Write(data)
}
