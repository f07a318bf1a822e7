package files

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"strings"

	"github.com/stepwind/stepwind/diffview/patch"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// exports returns the keys that copy, page and edit the subject. A diff is copied as a diff.
func (s Subject) exports(env *app.Env, showsDiff bool) (actions []ui.Action) {
	if showsDiff && len(s.inside) == 0 {
		diff := ui.Export{What: "the diff", Write: func(w io.Writer) error { return s.writePatch(env, w) }}
		if s.change.Excerpt {
			diff.What = "an excerpt's diff, whose line numbers are not the file's"
		}
		actions = append(actions, ui.On(keys.Copy, func() { env.Copy(diff) }))
	}
	contents := ui.Export{
		What: "the contents", Name: s.Path,
		Write:  func(w io.Writer) error { return s.writeContents(env, env.Reader, w) },
		Edited: func(draft ui.Draft) { s.offerEdit(env, draft) },
	}
	for _, action := range env.Exports(contents) {
		actions = append(actions, action.Unless(len(s.inside) > 0 || s.change != nil && s.file().Kind != tree.Regular, "This is not a regular file"))
	}
	return actions
}

func (s Subject) writeContents(env *app.Env, r sessions.Reader, w io.Writer) error {
	contents, err := s.open(env, r)
	if err != nil {
		return err
	}
	_, err = io.Copy(w, contents)
	return errors.Join(err, contents.Close())
}

// writePatch writes the change as git would, from the workspace if the file is in it.
func (s Subject) writePatch(env *app.Env, w io.Writer) error {
	changes, root := patch.Traced(*s.change), s.At.Session.Config.WorkDir
	for _, change := range changes {
		if !strings.HasPrefix(change.Path, root+"/") {
			root = "/"
		}
	}
	summary, err := patch.Write(context.Background(), w, env.Reader, root, changes)
	if err == nil && summary.Files == 0 {
		return errors.New("a patch cannot express this change")
	}
	return err
}

// offerEdit does not offer a file whose secrets the editor got as stars, which would then replace them.
func (s Subject) offerEdit(env *app.Env, draft ui.Draft) {
	reader := env.Reader
	ui.Start(env.Loop, new(ui.Task), "", func(context.Context) (masked bool, err error) {
		shown, exact := sha256.New(), sha256.New()
		err = errors.Join(s.writeContents(env, reader, shown), s.writeContents(env, sessions.Masked(reader, sessions.Exact), exact))
		return !bytes.Equal(shown.Sum(nil), exact.Sum(nil)), err
	}, func(masked bool, err error) {
		kept := "\n\nYour edit is kept in " + draft.File
		switch {
		case err != nil:
			env.Tell("Not recorded", err.Error()+kept)
		case masked:
			env.Tell("Not recorded", "This file holds a secret, which the edit would replace with stars. `stepwind open --reveal` lets you edit it as it is."+kept)
		default:
			env.OfferEdit(s.holder, s.Path, draft)
		}
	})
}
