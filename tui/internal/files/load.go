package files

import (
	"context"
	"fmt"
	"io"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/preview"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// maxListed bounds the summary of a directory.
const maxListed = 2000

// view is a subject made ready to draw.
type view struct {
	doc  ui.Document
	mode mode
	// The caveat tells of anything that the document leaves out.
	title, note, caveat string
}

// loader makes a view, in the background.
type loader struct {
	Subject
	env    *app.Env
	theme  ui.Theme
	mode   mode
	layout textdiff.Layout
}

func (l loader) load(ctx context.Context) (view, error) {
	switch {
	case l.Path == "":
		return view{doc: ui.Message(l.theme.Muted, "No file is selected")}, nil
	case len(l.inside) > 0:
		return l.summary(), nil
	case l.mode == asDiff:
		return l.diff(ctx)
	case l.change != nil && l.change.After.Exists():
		return l.contents(ctx, l.file().Size(), "after")
	case l.change != nil:
		return l.contents(ctx, l.file().Size(), "before")
	}
	system, err := l.env.Files(l.At)
	if err != nil {
		return view{}, err
	}
	e, err := system.Lstat(l.Path)
	switch {
	case err != nil:
		return view{}, err
	case e.Kind == tree.Dir:
		return l.directory()
	case e.Kind != tree.Regular:
		return view{doc: ui.Message(l.theme.Muted, describe(e.Kind, e.Size, e.Target))}, nil
	}
	if e.InImage {
		return l.contents(ctx, e.Size, "in the image")
	}
	return l.contents(ctx, e.Size, fmt.Sprintf("at step %d", l.At.Step.Number))
}

func (s Subject) open(env *app.Env, r sessions.Reader) (io.ReadCloser, error) {
	if s.change != nil {
		return io.NopCloser(blob.Open(r, s.file().Content)), nil
	}
	return env.Open(r, s.At, s.Path)
}

func (l loader) diff(ctx context.Context) (view, error) {
	diff, err := textdiff.CompareFiles(ctx, l.env.Reader, l.change.Before, l.change.After)
	if err != nil {
		return view{}, err
	}
	if l.theme.Colour {
		diff.Highlight(ctx, l.Path)
	}
	if l.change.From != "" {
		diff.Notes = append([]string{"renamed from " + termtext.Line(l.change.From)}, diff.Notes...)
	}
	if l.change.Replaced != nil {
		diff.Notes = append(diff.Notes, "replaced a file of "+termtext.Bytes(l.change.Replaced.Size()))
	}
	v := view{
		doc:  preview.NewDiff(l.env.Theme, textdiff.NewView(diff, l.layout)),
		note: ui.Join("  ", app.Counts(&l.theme, sessions.Counts{Created: diff.Added, Deleted: diff.Deleted}), l.theme.Muted.Paint(l.Span)),
	}
	if l.change.Excerpt {
		v.caveat = "only the part that the transcript shows"
	}
	return v, nil
}

func (l loader) contents(ctx context.Context, size int64, when string) (view, error) {
	contents, err := l.open(l.env, l.env.Reader)
	if err != nil {
		return view{}, err
	}
	defer contents.Close()
	v := view{note: l.theme.Muted.Paint(termtext.Bytes(size) + " " + when)}
	v.doc, v.caveat, err = preview.File(ctx, l.theme, l.Path, contents, l.mode == asPreview)
	return v, err
}

// summary lists what changed in a directory, by its entries: for an install, the packages.
func (l loader) summary() view {
	var lines ui.Lines
	rest := l.inside
	for len(rest) > 0 && len(lines) < maxListed {
		var child node
		child, rest = firstChild(rest, l.Path)
		for len(child.inside) > 0 {
			only, others := firstChild(child.inside, child.path)
			if len(others) > 0 {
				break
			}
			child = only
		}
		name := termtext.Line(Relative(child.path, l.Path))
		if len(child.inside) > 0 {
			lines.Add(l.theme.Muted.Paint("▸ ") + name + "/  " + app.Counts(&l.theme, count(child.inside)))
		} else {
			lines.Add(opSign(&l.theme, child.change.Op()) + " " + name)
		}
	}
	if len(rest) > 0 {
		lines.Add(l.theme.Muted.Paintf("… and %d more", len(rest)))
	}
	return view{doc: lines, note: app.Counts(&l.theme, count(l.inside))}
}

func (l loader) directory() (view, error) {
	entries, err := listing(l.env, l.At, l.Path)
	var lines ui.Lines
	for _, e := range entries[:min(len(entries), maxListed)] {
		lines.Add(entryName(&l.theme, e))
	}
	if len(entries) > maxListed {
		lines.Add(l.theme.Muted.Paintf("… and %d more", len(entries)-maxListed))
	}
	return view{doc: lines, note: l.theme.Muted.Paint(termtext.Count(len(entries), "item"))}, err
}
