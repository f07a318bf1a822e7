// Package apply merges what a session changed in its workspace into a folder of the host, and undoes that.
//
// Prepare and PrepareUndo only look, and return a Plan. Its Run then changes every file or none.
// The session is not trusted: nothing is written outside the folder, through a symlink, or inside a .git.
package apply

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/patch"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
)

// Options say where and how to apply.
type Options struct {
	// Dir is the folder to change.
	Dir string
	// Store is a directory on this host, in which what was applied and overwritten is kept.
	Store string
	// Markers lets a plan with conflicts run. Text gets git's markers, and other files keep the version that was changed.
	Markers bool
}

// Plan is what applying or undoing comes to. Paths are relative to Dir.
type Plan struct {
	// Ref names the step that is applied, or whose applying is undone.
	Ref, Dir string
	// Since is the number of the step that the folder has already been given.
	Since     int
	Changes   []Change
	Conflicts []Conflict
	LeftOut   diffview.LeftOut
	// Omitted lists what is never written: special files, and paths that could lead into a repository's own directory.
	Omitted []string

	markers bool
	edits   []edit
	history history
	// record is added to the history by Run. An undo has none, and removes the last one.
	record *record
}

// Change is a file that a plan writes or deletes.
type Change struct {
	Path string
	Op   sessions.Op
	// From is the earlier path of a renamed file.
	From string
	// Merged is set if the file has edits of the folder's own, which stay.
	Merged bool
	// Before and After are the session's versions. They are not set for an undo.
	Before, After tree.File
}

// Conflict is a path that both the session and the folder have changed, in ways that do not go together.
type Conflict struct {
	Path, Reason string
	// Blocking is set if markers are no way out: something else is where the file would go.
	Blocking bool
	// Before and After are as in a Change.
	Before, After tree.File
}

// DefaultDir returns the folder that a session's workspace came from. Local says whether its store is on this host.
func DefaultDir(session sessions.Session, local bool) (string, error) {
	why := "its workspace was not copied from a folder of this machine"
	switch {
	case !local:
		why = "it is on a server"
	case session.SharedAs != "":
		why = "it came from another store"
	case session.Source != nil && filepath.IsAbs(session.Source.Dir):
		return session.Source.Dir, nil
	}
	return "", sessions.Errorf(sessions.ErrInvalid, "name the folder to apply %s to, as in `stepwind apply %s .`: %s", session.Name, session.Name, why)
}

// Prepare plans a three-way merge of the workspace at a step into a folder. What is written is exact, whatever r masks.
func Prepare(ctx context.Context, r sessions.Reader, read patch.ReadFile, at sessions.Position, options Options) (*Plan, error) {
	p, err := newPlan(options)
	if err != nil {
		return nil, err
	}
	if last := p.history.last(); last != nil && !last.Finished {
		return nil, sessions.Errorf(sessions.ErrConflict, "applying %s to %s was cut short: go back with `stepwind apply --undo` first", last.Ref, p.Dir)
	}
	s, err := openSession(ctx, r, read, at)
	if err != nil {
		return nil, err
	}
	m := newMerger(p.Dir, at.String())
	p.Ref, p.record = at.String(), &record{Dir: p.Dir, Ref: at.String(), Session: at.Session.ID, Lineage: s.lineage()}
	if p.Since, p.record.Voids, err = p.history.reached(p.record.Lineage, m.folder); err != nil {
		return nil, err
	}
	changes, err := s.changesSince(ctx, p.Since, m.folder)
	if err != nil {
		return nil, err
	}
	m.wasInSession = func(name string, v version) (bool, error) { return s.had(name, v, p.Since) }
	if err := m.merge(ctx, changes); err != nil {
		return nil, err
	}
	p.take(m)
	for i, e := range p.edits {
		p.edits[i].Added = !s.changes[e.Path].A.Exists()
	}
	p.LeftOut, p.Omitted = s.leftOut, s.omitted
	for i := range p.Changes {
		c := &p.Changes[i]
		c.Before, c.After = s.shown(cmp.Or(c.From, c.Path)).A, s.shown(c.Path).B
		c.Path, c.From = s.shownName(c.Path), s.shownName(c.From)
	}
	for i := range p.Conflicts {
		c := &p.Conflicts[i]
		c.Before, c.After, c.Path = s.shown(c.Path).A, s.shown(c.Path).B, s.shownName(c.Path)
	}
	return p, nil
}

// PrepareUndo plans to take back the last apply to a folder. Edits made since then stay, as they do in an apply.
// If session is not empty, that apply must have been of the session with this ID.
func PrepareUndo(ctx context.Context, session string, options Options) (*Plan, error) {
	p, err := newPlan(options)
	if err != nil {
		return nil, err
	}
	last := p.history.last()
	if last == nil {
		return nil, sessions.Errorf(sessions.ErrNotFound, "there is no apply to undo in %s", p.Dir)
	}
	if session != "" && session != last.Session {
		return nil, sessions.Errorf(sessions.ErrConflict, "the last apply to %s was of %s, which has to be undone first", p.Dir, last.Ref)
	}
	m := newMerger(p.Dir, "the undo")
	var changes []change
	for _, e := range last.Edits {
		c := change{path: e.Path, base: p.history.kept(last, e.After), theirs: p.history.kept(last, e.Before)}
		if now, err := m.folder.look(e.Path); err == nil && !now.exists() && !last.Finished {
			c.base = now // it had been moved out, and its successor not yet in
		}
		changes = append(changes, c)
	}
	if err := m.merge(ctx, changes); err != nil {
		return nil, err
	}
	p.Ref = last.Ref
	p.take(m)
	return p, nil
}

func newPlan(options Options) (*Plan, error) {
	dir, err := filepath.Abs(options.Dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if info, statErr := os.Stat(dir); options.Dir == "" || err != nil || statErr != nil || !info.IsDir() {
		return nil, sessions.Errorf(sessions.ErrInvalid, "there is no folder %q: apply merges into one that exists, and `stepwind export` makes a new one", options.Dir)
	}
	if dir == "/" || !patch.Writable(dir[1:]) {
		return nil, sessions.Errorf(sessions.ErrInvalid, "apply never writes to the root folder or inside a .git, and %s is one of those", dir)
	}
	h, err := readHistory(historyDir(options.Store, dir))
	return &Plan{Dir: dir, markers: options.Markers, history: h}, err
}

func (p *Plan) take(m *merger) {
	p.edits, p.Changes, p.Conflicts = m.sortedEdits(), m.changes(), m.conflicts
	slices.SortStableFunc(p.Conflicts, func(a, b Conflict) int { return tree.Compare(a.Path, b.Path) })
}

// AllowMarkers is Options.Markers, for a plan that has been made.
func (p *Plan) AllowMarkers() { p.markers = true }

// Blocked reports whether there is a conflict that markers are no way out of.
func (p *Plan) Blocked() bool {
	return slices.ContainsFunc(p.Conflicts, func(c Conflict) bool { return c.Blocking })
}

// Refusal says why the plan cannot run, if it cannot.
func (p *Plan) Refusal() error {
	advice := "settle them and try again, or pass --conflicts markers"
	switch {
	case p.Blocked():
		advice = "move what is in the way, and try again"
	case len(p.Conflicts) == 0 || p.markers:
		return nil
	}
	return sessions.Errorf(sessions.ErrConflict, "%s, so no file is changed: %s", termtext.Count(len(p.Conflicts), "conflict"), advice)
}

// Run carries out the plan. If it fails, as when a file has changed since the plan was made, the folder is as it was.
func (p *Plan) Run(ctx context.Context) error {
	if err := p.Refusal(); err != nil {
		return err
	}
	if p.record != nil && len(p.edits) == 0 && len(p.Conflicts) == 0 {
		return nil
	}
	unlock, err := p.history.lock()
	if err != nil {
		return err
	}
	defer unlock()
	if err := p.write(ctx); err != nil {
		return fmt.Errorf("write to %s: %w", p.Dir, err)
	}
	return nil
}
