package debugger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/stepwind/stepwind/diffview/provenance"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/textedit"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/preview"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// DescribeHeld returns a held call in the order that it is read, with the diff that it would make. It belongs in a task.
func DescribeHeld(ctx context.Context, env *app.Env, theme ui.Theme, held api.Held) (ui.Stack, error) {
	var lines ui.Lines
	field(&theme, &lines, "held", theme.Warn, held.Reason)
	// The call comes before long reasoning, since it is what must be judged.
	field(&theme, &lines, cmp.Or(held.Lang, held.Kind), ui.Bold, termtext.Source(held.Command))
	doc := ui.Stack{lines}
	if kind := sessions.Kind(held.Kind); kind == sessions.KindWrite || kind == sessions.KindEdit {
		name := strings.TrimPrefix(held.Command, held.Kind+" ")
		diff, caveat, err := heldDiff(ctx, env, held, name)
		if err != nil {
			return doc, err
		}
		doc = append(doc, ui.Message(theme.Warn, caveat), preview.FileDiff(ctx, theme, name, diff, textdiff.DefaultContext))
	}
	return append(doc, ui.Lines{{}}, preview.Said(theme, sessions.Agent(held.Agent))), nil
}

// heldDiff makes a held write or edit on the file as the head has it. If that cannot be done, the diff is of the call's own texts.
func heldDiff(ctx context.Context, env *app.Env, held api.Held, name string) (diff *textdiff.Diff, caveat string, err error) {
	before, err := readAtHead(env, held.Session, name)
	isWrite, absent := sessions.Kind(held.Kind) == sessions.KindWrite, errors.Is(err, fs.ErrNotExist) || errors.Is(err, sessions.ErrNotFound)
	switch {
	case isWrite && absent:
		caveat = "This creates the file."
	case err != nil:
		caveat = fmt.Sprintf("Only the call's own text is shown: %v.", err)
	case isWrite:
		diff, err = textdiff.Compare(ctx, []byte(before), []byte(held.Text))
		return diff, "", err
	case held.Old != "":
		edit := textedit.Edit{Old: held.Old, New: held.Text}
		after, failure := edit.Apply(name, before, textdiff.MaxBytes)
		if failure != nil {
			edit.All, caveat = true, "The text occurs more than once, so this fails unless it replaces all."
			after, failure = edit.Apply(name, before, textdiff.MaxBytes)
		}
		if failure == nil {
			diff, err = textdiff.Compare(ctx, []byte(before), []byte(after))
			return diff, caveat, err
		}
		if caveat = "The file does not have the text to replace, so this will probably fail."; errors.Is(failure, textedit.ErrTooLarge) {
			caveat = "The result is too large to compare, so only the call's own text is shown."
		}
	}
	diff, err = provenance.CompareExcerpts(ctx, held.Old, held.Text)
	return diff, caveat, err
}

func readAtHead(env *app.Env, session, name string) (string, error) {
	at, err := sessions.Resolve(env.Reader, session)
	if err != nil {
		return "", err
	}
	contents, err := env.Open(env.Reader, at, provenance.Locate(at.Session, name))
	if err != nil {
		return "", err
	}
	defer contents.Close()
	data, err := io.ReadAll(io.LimitReader(contents, textdiff.MaxBytes+1))
	if len(data) > textdiff.MaxBytes {
		return "", errors.New("the file is too large to compare")
	}
	return string(data), err
}
