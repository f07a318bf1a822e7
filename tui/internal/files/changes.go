package files

import (
	"path"
	"slices"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// ChangeSet is what a Changes pane shows.
type ChangeSet struct {
	// At is where files that were only read are looked up.
	At    sessions.Position
	Files []sessions.FileChange
	Read  []string
	// Span names the two states, as in "step 7 → 8".
	Span string
	// Empty is said if there is nothing to list.
	Empty string
	// Notes has a word to show beside some paths, in place of their size.
	Notes map[string]string
	// Label is set if Before and After are the A and B of a comparison, and says how a path differs.
	Label func(*sessions.FileChange) string
	// B is then the step that has the After files, and At the one that has the Before files.
	B sessions.Position
}

// Changes is a tree of changed files. The user's choice of file, and of
// folds, carries over from one set to the next.
type Changes struct {
	ui.List
	// Enter is called to go into the selected file.
	Enter func()
	// Watched is marked in the list.
	Watched string
	// Attended reports whether the focus is on the list or on its viewer.
	Attended func() bool

	env     *app.Env
	set     ChangeSet
	rows    []node
	counts  map[string]sessions.Counts
	choices map[string]bool
	wanted  string
	search  search
	// onlyCaches is set while the cursor is on a cache for want of anything else.
	onlyCaches bool
}

// NewChanges returns an empty tree.
func NewChanges(env *app.Env) *Changes {
	c := &Changes{env: env, choices: map[string]bool{}}
	c.Moved = func() { c.wanted, c.onlyCaches = c.rows[c.Cursor()].path, false }
	return c
}

// Show replaces the changes.
func (c *Changes) Show(set ChangeSet) {
	c.set, c.counts = set, map[string]sessions.Counts{}
	c.rebuild()
}

// Want selects a path, now and whenever a later set has it.
func (c *Changes) Want(name string) {
	c.wanted = name
	for dir := path.Dir(name); len(dir) > 1; dir = path.Dir(dir) {
		c.choices[dir] = true
	}
	c.rebuild()
}

func (c *Changes) rebuild() {
	c.rows = (&outline{workspace: c.set.At.Session.Config.WorkDir, choices: c.choices}).build(c.set.Files, c.set.Read)
	cursor := slices.IndexFunc(c.rows, func(n node) bool {
		return n.path == c.wanted || n.change != nil && n.change.From == c.wanted && c.wanted != ""
	})
	for _, suits := range []func(node) bool{
		func(n node) bool { return len(n.inside) == 0 && !n.read },
		func(n node) bool { return n.read || !n.open && slices.ContainsFunc(n.inside, isOwnFile) },
	} {
		if cursor < 0 {
			cursor = slices.IndexFunc(c.rows, func(n node) bool { return !diffview.IsCache(n.path) && suits(n) })
		}
	}
	c.onlyCaches = cursor < 0
	c.Set(len(c.rows), cursor)
}

func isOwnFile(change sessions.FileChange) bool { return !diffview.IsCache(change.Path) }

// Subject returns the selection, for a Viewer. A cache is never selected unasked.
func (c *Changes) Subject() Subject {
	if len(c.rows) == 0 || c.onlyCaches && !c.Attended() {
		return Subject{}
	}
	n := c.rows[c.Cursor()]
	subject := Subject{Path: n.path, At: c.set.At, Span: c.set.Span, holder: c.set.At, change: n.change, inside: n.inside}
	if c.set.Label != nil && n.change != nil && n.change.After.Exists() {
		subject.holder = c.set.B
	}
	return subject
}

// Draw implements ui.Pane.
func (c *Changes) Draw(width, height int, focused bool) ui.Box {
	box := ui.Box{Title: "Files", Foot: c.search.foot(c.env.Theme)}
	if n := c.countsOf(node{inside: c.set.Files}).Changed(); n > 0 {
		box.Note = c.env.Theme.Muted.Paintf("%d changed", n)
	}
	if len(c.rows) == 0 {
		box.Lines = c.env.Theme.Remark(c.set.Empty, width)
	}
	c.Fill(&box, c.env.Theme, width, height, focused, func(i, width int) string { return c.row(c.rows[i], width) })
	return box
}

func (c *Changes) countsOf(dir node) sessions.Counts {
	counts, ok := c.counts[dir.path]
	if !ok && c.counts != nil {
		counts = count(dir.inside)
		c.counts[dir.path] = counts
	}
	return counts
}

func (c *Changes) row(n node, width int) string {
	t := c.env.Theme
	label, sign, detail := termtext.Line(n.label), "", ""
	switch {
	case n.read:
		sign, label, detail = t.Muted.Paint("~"), t.Muted.Paint(label), t.Muted.Paint("read")
	case n.open:
		sign, label = t.Muted.Paint("▾"), label+"/"
	case len(n.inside) > 0:
		sign, label, detail = t.Muted.Paint("▸"), label+"/", app.Counts(t, c.countsOf(n))
	default:
		sign, detail = opSign(t, n.change.Op()), t.Muted.Paint(c.detail(n.change))
		if note := c.set.Notes[n.path]; note != "" {
			detail = t.Warn.Paint(note)
		}
		if c.set.Label != nil {
			sign, detail = sideSign(t, n.change.Op()), t.Muted.Paint(c.set.Label(n.change))
		}
		if n.change.After.Kind == tree.Dir || n.change.Before.Kind == tree.Dir && !n.change.After.Exists() {
			label += "/"
		}
	}
	if n.path == c.Watched {
		detail = ui.Join(" ", t.Note.Paint("◉"), detail)
	}
	lead := ui.Spaces(min(2*n.depth, width/3)) + sign + " "
	detail = termtext.Fit(detail, width/2)
	return ui.Spread(lead+ui.FitEnd(label, width-termtext.Width(lead+detail)-1), detail, width)
}

func opSign(t *ui.Theme, op sessions.Op) string {
	inks := [...]ui.Ink{sessions.Created: t.Good, sessions.Modified: t.Warn, sessions.Deleted: t.Bad, sessions.Renamed: t.Accent}
	return inks[op].Paint("AMDR"[op : op+1])
}

func sideSign(t *ui.Theme, op sessions.Op) string {
	switch op {
	case sessions.Created:
		return t.Good.Paint(">")
	case sessions.Deleted:
		return t.Bad.Paint("<")
	}
	return t.Warn.Paint("≠")
}

func (c *Changes) detail(change *sessions.FileChange) string {
	before, after := change.Before, change.After
	switch {
	case change.From != "" && path.Dir(change.From) == path.Dir(change.Path):
		return "← " + termtext.Line(path.Base(change.From))
	case change.From != "":
		return "← " + termtext.Line(Relative(change.From, c.set.At.Session.Config.WorkDir))
	case change.Excerpt:
		return "excerpt"
	case !after.Exists():
		return describe(before.Kind, before.Size(), before.Target)
	case before.SameContent(after) && before.Mode != after.Mode:
		return "mode"
	case before.SameContent(after):
		return "owner"
	}
	return describe(after.Kind, after.Size(), after.Target)
}

// describe says the one thing about a file that its row has room for.
func describe(kind tree.Kind, size int64, target string) string {
	switch kind {
	case tree.Regular:
		return termtext.Bytes(size)
	case tree.Symlink:
		return "→ " + termtext.Line(target)
	case tree.Dir:
		return ""
	}
	return kind.String()
}

// Actions implements ui.Pane.
func (c *Changes) Actions() []ui.Action {
	if len(c.rows) == 0 {
		return nil
	}
	n := c.rows[c.Cursor()]
	return append(slices.Concat(c.List.Actions(), c.search.actions(c.env.Desk, c.paths, c.Want)),
		ui.On(keys.OpenFile, func() {
			if len(n.inside) == 0 {
				c.Enter()
			}
			c.fold(n, !n.open)
		}),
		ui.On(keys.Right, func() { c.fold(n, true) }),
		ui.On(keys.Left, func() {
			if n.open {
				c.fold(n, false)
				return
			}
			for i := c.Cursor(); i >= 0; i-- {
				if c.rows[i].depth < n.depth {
					c.Select(i)
					return
				}
			}
		}),
		ui.On(keys.Copy, func() { c.env.Copy(ui.TextExport("the path", "", n.path)) }),
	)
}

func (c *Changes) fold(n node, open bool) {
	if len(n.inside) > 0 {
		c.choices[n.path], c.wanted = open, n.path
		c.rebuild()
	}
}

// paths returns what a search looks through, which includes all that is folded.
func (c *Changes) paths() (paths []string, here int) {
	for i := range c.set.Files {
		paths = append(paths, c.set.Files[i].Path)
	}
	paths = append(paths, c.set.Read...)
	return paths, slices.Index(paths, c.Subject().Path)
}
