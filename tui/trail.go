package tui

import (
	"errors"
	"slices"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/compare"
	"github.com/stepwind/stepwind/tui/internal/debugger"
	"github.com/stepwind/stepwind/tui/internal/sessionlist"
	"github.com/stepwind/stepwind/tui/internal/timeline"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// trail is the stack of open screens, which starts with the session list.
type trail struct {
	env     *app.Env
	list    *sessionlist.Screen
	screens []app.Screen
}

func newTrail(env *app.Env) *trail {
	t := &trail{env: env, list: sessionlist.New(env)}
	t.screens = []app.Screen{t.list}
	env.Navigator, env.Catalog.Changed = t, t.refresh
	return t
}

// open goes to what the command line named.
func (t *trail) open(refs []string) error {
	positions := make([]sessions.Position, len(refs))
	for i, ref := range refs {
		var err error
		if positions[i], err = sessions.Resolve(t.env.Reader, ref); err != nil {
			return err
		}
	}
	switch len(refs) {
	case 0:
	case 1:
		number := positions[0].Step.Number
		if refs[0] == positions[0].Session.Name {
			number = app.Head
		}
		t.ShowStep(positions[0].Session.ID, number)
	case 2:
		t.ShowComparison(positions[0], positions[1])
	default:
		return errors.New("give one ref to open it, or two to compare them")
	}
	return nil
}

func (t *trail) top() app.Screen { return t.screens[len(t.screens)-1] }

// Push implements app.Navigator.
func (t *trail) Push(screen app.Screen) { t.screens = append(t.screens, screen) }

func (t *trail) push(screen app.Screen) { t.screens = append(t.screens, screen) }

func (t *trail) back() {
	if len(t.screens) > 1 {
		t.top().Close()
		t.screens = t.screens[:len(t.screens)-1]
	}
}

func (t *trail) refresh() {
	t.screens = slices.DeleteFunc(t.screens, func(screen app.Screen) bool {
		if screen.Refresh() {
			return false
		}
		screen.Close()
		t.env.Refuse("The session was deleted")
		return true
	})
}

// ShowStep implements app.Navigator. An open timeline turns to the session, and keeps its watch.
func (t *trail) ShowStep(session string, number int) {
	t.list.Select(session)
	if screen, ok := t.top().(*timeline.Screen); ok {
		screen.Show(session, number)
	} else if screen := timeline.New(t.env); screen.Show(session, number) {
		t.Push(screen)
	}
}

// ShowComparison implements app.Navigator.
func (t *trail) ShowComparison(a, b sessions.Position) {
	t.Push(compare.New(t.env, a, b))
}

// RunAside implements app.Navigator.
func (t *trail) RunAside(session sessions.Session, code ui.Snippet) {
	screen, ok := t.top().(*debugger.Screen)
	if !ok {
		screen = debugger.Open(t.env, session)
	}
	screen.RunAside(code)
}
