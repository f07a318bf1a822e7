package files

import (
	"cmp"
	"context"
	"path"
	"slices"
	"sort"

	"github.com/stepwind/stepwind/diffview/termtext"
	stepfiles "github.com/stepwind/stepwind/recorder/files"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

type entry = stepfiles.Entry

// Browser lists one directory as it was at a step. It keeps its place as the step changes.
type Browser struct {
	ui.List
	// Enter is called to go into the selected file.
	Enter func()
	// Watched is marked in the list.
	Watched string

	env     *app.Env
	set     ChangeSet
	dir     string
	wanted  string
	listing ui.Task
	entries []entry
	problem error
	search  search
}

// NewBrowser returns a browser that starts in the workspace.
func NewBrowser(env *app.Env) *Browser {
	b := &Browser{env: env}
	b.Moved = func() { b.wanted = b.entries[b.Cursor()].Path }
	return b
}

// Show moves to the step of a set, whose changes are marked.
func (b *Browser) Show(set ChangeSet) {
	b.set = set
	b.list(cmp.Or(b.dir, set.At.Session.Config.WorkDir, "/"))
}

// Want selects a path when the next step is shown.
func (b *Browser) Want(name string) {
	if path.IsAbs(name) {
		b.dir, b.wanted = path.Dir(name), name
	}
}

// Close cancels the browser's work.
func (b *Browser) Close() { b.listing.Cancel() }

func (b *Browser) list(dir string) {
	at := b.set.At
	b.dir = dir
	ui.Start(b.env.Loop, &b.listing, "", func(context.Context) ([]entry, error) {
		return listing(b.env, at, dir)
	}, func(entries []entry, err error) {
		b.entries, b.problem = entries, err
		b.Set(len(entries), slices.IndexFunc(entries, func(e entry) bool { return e.Path == b.wanted }))
	})
}

// listing returns a directory's entries, its own directories first.
func listing(env *app.Env, at sessions.Position, dir string) ([]entry, error) {
	view, err := env.Files(at)
	if err != nil {
		return nil, err
	}
	entries, err := view.List(dir)
	sort.SliceStable(entries, func(i, j int) bool { return entries[i].Kind == tree.Dir && entries[j].Kind != tree.Dir })
	return entries, err
}

// Subject returns the selection, for a Viewer.
func (b *Browser) Subject() Subject {
	if len(b.entries) == 0 {
		return Subject{}
	}
	return Subject{Path: b.entries[b.Cursor()].Path, At: b.set.At, holder: b.set.At}
}

// Draw implements ui.Pane.
func (b *Browser) Draw(width, height int, focused bool) ui.Box {
	t := b.env.Theme
	box := ui.Box{Title: ui.FitEnd(termtext.Line(b.dir), width-18), Note: t.Muted.Paintf("at step %d", b.set.At.Step.Number), Foot: b.search.foot(t)}
	switch {
	case b.problem != nil:
		box.Lines = t.Remark(b.problem.Error(), width)
	case len(b.entries) == 0:
		box.Lines = t.Remark("Empty directory", width)
	}
	b.Fill(&box, t, width, height, focused, func(i, width int) string {
		e := b.entries[i]
		detail := t.Muted.Paint(describe(e.Kind, e.Size, e.Target))
		if e.Path == b.Watched {
			detail = ui.Join(" ", t.Note.Paint("◉"), detail)
		}
		return ui.Spread(b.sign(e.Path)+" "+entryName(t, e), detail, width)
	})
	t.Waiting(&box, &b.listing)
	return box
}

func entryName(t *ui.Theme, e entry) string {
	name := termtext.Line(path.Base(e.Path))
	if e.Kind == tree.Dir {
		return t.Accent.Paint(name + "/")
	}
	return name
}

// sign marks what this step did to a path, or below it.
func (b *Browser) sign(name string) string {
	changes := b.set.Files
	i := sort.Search(len(changes), func(i int) bool { return tree.Compare(changes[i].Path, name) >= 0 })
	switch {
	case i < len(changes) && changes[i].Path == name:
		return opSign(b.env.Theme, changes[i].Op())
	case countBelow(changes[i:], name) > 0:
		return b.env.Theme.Warn.Paint("•")
	}
	return " "
}

// Actions implements ui.Pane.
func (b *Browser) Actions() []ui.Action {
	up := ui.On(keys.Left, func() {
		b.wanted = b.dir
		b.list(path.Dir(b.dir))
	}).Unless(b.dir == "/", "This is the root directory")
	if len(b.entries) == 0 {
		return []ui.Action{up}
	}
	e := b.entries[b.Cursor()]
	descend := func() {
		switch e.Kind {
		case tree.Dir:
			b.list(e.Path)
		case tree.Symlink:
			b.follow(e)
		default:
			b.Enter()
		}
	}
	return append(slices.Concat(b.List.Actions(), b.search.actions(b.env.Desk, b.names, b.choose)),
		up, ui.On(keys.OpenFile, descend), ui.On(keys.Right, descend),
		ui.On(keys.Copy, func() { b.env.Copy(ui.TextExport("the path", "", e.Path)) }))
}

// follow selects what a symlink points at.
func (b *Browser) follow(link entry) {
	target := path.Clean(link.Target)
	if !path.IsAbs(target) {
		target = path.Join(b.dir, target)
	}
	b.Want(target)
	b.list(b.dir)
}

func (b *Browser) names() (names []string, here int) {
	for _, e := range b.entries {
		names = append(names, path.Base(e.Path))
	}
	return names, b.Cursor()
}

func (b *Browser) choose(name string) {
	b.Select(slices.IndexFunc(b.entries, func(e entry) bool { return path.Base(e.Path) == name }))
}
