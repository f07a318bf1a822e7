// Package applying is the screen that shows what a step would bring into a folder of this machine, and then applies it.
package applying

import (
	"context"
	"fmt"
	"image"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview/apply"
	"github.com/stepwind/stepwind/diffview/termtext"
	stepfiles "github.com/stepwind/stepwind/recorder/files"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/files"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/preview"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// Opener offers the key that opens the screen.
type Opener struct {
	Env *app.Env
	// Store is where applies are recorded, so that they can be undone. Without one the key is refused.
	Store string
	// Remote is set if the sessions are on a server, whose word on a folder of this machine counts for nothing.
	Remote bool
}

// Actions returns the key, on a screen where a step can be selected.
func (o Opener) Actions(from app.Screen) []ui.Action {
	selector, ok := from.(interface {
		Selected() (sessions.Position, string)
	})
	if !ok {
		return nil
	}
	at, _ := selector.Selected()
	return []ui.Action{ui.On(keys.Apply, func() { o.open(at) }).
		Unless(at.Step.ID == "", "No step is selected").
		Unless(!at.Step.HasFiles, "This step was not run in a sandbox, so it has no files: "+keys.Rerun.String()+" reruns it in one").
		Unless(o.Store == "", "These sessions are open for looking only")}
}

func (o Opener) open(at sessions.Position) {
	if dir, err := apply.DefaultDir(at.Session, !o.Remote); err == nil {
		o.Env.Push(newScreen(o.Env, at, apply.Options{Dir: dir, Store: o.Store}))
		return
	}
	here, _ := os.Getwd() // it is only a suggestion
	o.Env.Ask(ui.Prompt{
		Title: "Apply " + at.String(), Help: "The folder to merge its changes into. You see them first.", Value: here,
		Accept: func(dir string) error {
			if rest, ok := strings.CutPrefix(dir, "~/"); ok {
				dir = filepath.Join(o.Env.Getenv("HOME"), rest)
			}
			if _, err := os.Stat(dir); err != nil {
				return err
			}
			o.Env.Push(newScreen(o.Env, at, apply.Options{Dir: dir, Store: o.Store}))
			return nil
		},
	})
}

type screen struct {
	env    *app.Env
	frame  *ui.Frame
	list   *listPane
	viewer *files.Viewer

	at      sessions.Position
	options apply.Options
	task    ui.Task
	// plan is nil until it is made, or if that failed.
	plan *apply.Plan
	// reasons says why each path in conflict is.
	reasons map[string]string
	applied bool
}

// listPane adds the viewer's keys to the list's.
type listPane struct {
	*files.Changes
	screen *screen
}

func (p *listPane) Actions() []ui.Action {
	return slices.Concat(p.Changes.Actions(), p.screen.viewer.Shared(), ui.Drives(p.screen.viewer))
}

// viewerPane says why the file that it shows is in conflict.
type viewerPane struct {
	*files.Viewer
	screen *screen
}

func (p viewerPane) Draw(width, height int, focused bool) ui.Box {
	box := p.Viewer.Draw(width, height, focused)
	if reason := p.screen.reasons[p.screen.list.Subject().Path]; reason != "" {
		box.Foot = p.screen.env.Theme.Bad.Paint(termtext.Line(reason))
	}
	return box
}

func newScreen(env *app.Env, at sessions.Position, options apply.Options) *screen {
	s := &screen{env: env, at: at, options: options}
	s.list = &listPane{files.NewChanges(env), s}
	s.viewer = files.NewViewer(env, preview.NewDiffLayout(false), s.list.Subject)
	viewer := viewerPane{s.viewer, s}
	s.list.Enter = func() { s.frame.Focus(viewer) }
	s.frame = ui.NewFrame(env.Theme, func(area image.Rectangle) []ui.Slot {
		left, right := ui.Columns(area, min(max(area.Dx()/3, 32), area.Dx()/2, 60))
		return []ui.Slot{{Pane: s.list, Area: left}, {Pane: viewer, Area: right}}
	}, s.list, viewer)
	s.prepare()
	return s
}

func (s *screen) prepare() {
	s.plan = nil
	env, at, options := s.env, s.at, s.options
	ui.Start(env.Loop, &s.task, "Comparing with "+termtext.Line(options.Dir), func(ctx context.Context) (*apply.Plan, error) {
		return apply.Prepare(ctx, env.Reader, stepfiles.Reader(env.Reader, env.Images), at, options)
	}, func(plan *apply.Plan, err error) {
		if err != nil {
			s.list.Show(files.ChangeSet{Empty: err.Error()})
			return
		}
		s.plan = plan
		s.show()
	})
}

func (s *screen) show() {
	inWorkspace := func(name string) string { return path.Join(s.at.Session.Config.WorkDir, name) }
	set := files.ChangeSet{At: s.at, Span: fmt.Sprintf("step %d → %d", s.plan.Since, s.at.Step.Number), Empty: "Nothing to apply: the folder has all of this step's work"}
	notes := map[string]string{}
	for _, c := range s.plan.Changes {
		change := sessions.FileChange{Path: inWorkspace(c.Path), Before: c.Before, After: c.After}
		if c.From != "" {
			change.From = inWorkspace(c.From)
		}
		if c.Merged {
			notes[change.Path] = "merged"
		}
		set.Files = append(set.Files, change)
	}
	s.reasons = map[string]string{}
	for _, c := range s.plan.Conflicts {
		name := inWorkspace(c.Path)
		s.reasons[name], notes[name] = c.Reason, "conflict"
		set.Files = append(set.Files, sessions.FileChange{Path: name, Before: c.Before, After: c.After})
	}
	slices.SortFunc(set.Files, func(a, b sessions.FileChange) int { return tree.Compare(a.Path, b.Path) })
	set.Notes = notes
	s.list.Show(set)
	if len(s.plan.Conflicts) > 0 {
		s.list.Want(inWorkspace(s.plan.Conflicts[0].Path))
	}
}

func (s *screen) Frame() *ui.Frame { return s.frame }

func (s *screen) Heading() app.Heading {
	t := s.env.Theme
	heading := app.Heading{Name: "apply", Detail: termtext.Line(s.at.String() + " to " + s.options.Dir)}
	switch {
	case s.plan == nil:
	case s.applied:
		heading.Status = t.Good.Paint("applied")
	case len(s.plan.Conflicts) > 0:
		heading.Status = t.Bad.Paint(termtext.Count(len(s.plan.Conflicts), "conflict"))
	default:
		heading.Status = t.Muted.Paint("not applied yet")
	}
	return heading
}

func (s *screen) Actions() []ui.Action {
	confirm := ui.On(keys.ApplyNow, s.confirm).Unless(s.plan == nil || s.task.Busy(), "There is nothing to apply yet")
	if s.plan != nil {
		confirm = confirm.Unless(s.applied, "This has been applied: `stepwind apply --undo` goes back").
			Unless(len(s.plan.Changes)+len(s.plan.Conflicts) == 0, "There is nothing to apply").
			Unless(s.plan.Blocked(), "Something in the folder is in the way of a file: move it, and open this again")
	}
	return []ui.Action{confirm}
}

func (s *screen) confirm() {
	question, verb := "This makes "+termtext.Count(len(s.plan.Changes), "change")+" in "+s.plan.Dir+".", "apply"
	if conflicts := len(s.plan.Conflicts); conflicts > 0 {
		question += " It also leaves " + termtext.Count(conflicts, "conflict") + " for you to settle, with markers in text files."
		verb = "apply with markers"
	}
	if leftOut := s.plan.LeftOut.String(); leftOut != "" {
		question += " Left out: " + leftOut + "."
	}
	plan := s.plan
	s.env.Confirm("Apply "+plan.Ref, question, verb, func() {
		plan.AllowMarkers()
		ui.Start(s.env.Loop, &s.task, "Applying", func(ctx context.Context) (struct{}, error) { return struct{}{}, plan.Run(ctx) }, func(_ struct{}, err error) {
			if err != nil {
				s.env.Fail(err)
				s.prepare()
				return
			}
			s.applied = true
			s.env.Say("Applied " + plan.Ref + ": `stepwind apply --undo` goes back")
		})
	})
}

func (s *screen) Refresh() bool {
	_, exists := s.env.Catalog.Session(s.at.Session.ID)
	return exists
}

func (s *screen) Close() {
	s.task.Cancel()
	s.viewer.Close()
}
