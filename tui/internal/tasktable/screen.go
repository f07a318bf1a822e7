// Package tasktable is the screen that sets many runs out as tasks against groups.
package tasktable

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"image"
	"maps"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview/tasks"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// Screen is the table of tasks, with the selected task's runs and the ways in which runs failed.
type Screen struct {
	env      *app.Env
	frame    *ui.Frame
	tasks    *tasksPane
	why      *whyPane
	failures *failuresPane

	query   tasks.Query
	filter  filter
	loading ui.Memo
	// table is nil until it is built, or if that failed.
	table   *tasks.Table
	problem error
}

// New returns the table of the sessions that a query matches.
func New(env *app.Env, query tasks.Query) *Screen {
	s := &Screen{env: env, query: query}
	s.tasks, s.why, s.failures = &tasksPane{Screen: s}, &whyPane{Text: ui.NewText(env.Desk), Screen: s}, &failuresPane{Screen: s}
	s.frame = ui.NewFrame(env.Theme, s.arrange, s.tasks, s.why, s.failures)
	s.Refresh()
	return s
}

// Open shows the table of all sessions, by the labels that imports set. It asks for another if none has an instance.
func Open(env *app.Env) {
	values := labelValues(env.Catalog.All)
	show := func(pairBy string) {
		env.Push(New(env, tasks.Query{PairBy: pairBy, GroupBy: likeliestGroup(values, pairBy)}))
	}
	switch {
	case len(values) == 0:
		env.Refuse("No session has labels: `stepwind import` and `stepwind new` take --label instance=NAME")
	case values[tasks.InstanceLabel] > 0:
		show(tasks.InstanceLabel)
	default:
		askLabel(env, "Label that names the task", "", "", show)
	}
}

// labelValues counts each label's values.
func labelValues(all []sessions.Session) map[string]int {
	counts, seen := map[string]int{}, map[[2]string]bool{}
	for i := range all {
		for label, value := range all[i].Labels {
			if !seen[[2]string{label, value}] {
				seen[[2]string{label, value}] = true
				counts[label]++
			}
		}
	}
	return counts
}

// likeliestGroup returns the model if there are several, and otherwise the label with the fewest values that has several.
func likeliestGroup(values map[string]int, pairBy string) (best string) {
	for _, label := range slices.Sorted(maps.Keys(values)) {
		better := best == "" || label == tasks.ModelLabel || best != tasks.ModelLabel && values[label] < values[best]
		if label != pairBy && values[label] > 1 && better {
			best = label
		}
	}
	return best
}

func askLabel(env *app.Env, title, value, taken string, use func(label string)) {
	values := labelValues(env.Catalog.All)
	delete(values, taken)
	known := strings.Join(slices.Sorted(maps.Keys(values)), ", ")
	env.Ask(ui.Prompt{Title: title, Help: "One of: " + termtext.Line(known), Value: value, Accept: func(label string) error {
		if label = strings.TrimSpace(label); values[label] == 0 {
			return fmt.Errorf("give one of these labels: %s", known)
		}
		use(label)
		return nil
	}})
}

func (s *Screen) arrange(area image.Rectangle) []ui.Slot {
	top, below := ui.Rows(area, area.Dy()*3/5)
	why, failures := ui.Columns(below, area.Dx()*3/5)
	return []ui.Slot{{Pane: s.tasks, Area: top}, {Pane: s.why, Area: why}, {Pane: s.failures, Area: failures}}
}

// Refresh implements app.Screen. It builds the table again if its runs or their verdicts have changed.
func (s *Screen) Refresh() bool {
	all, query := s.env.Catalog.All, s.query
	var state maphash.Hash
	state.SetSeed(seed)
	for i := range all {
		_, _ = fmt.Fprint(&state, all[i].Name, all[i].Head, all[i].Verdict, all[i].JudgedStep(), all[i].Labels) // a hash takes all
	}
	if !s.loading.Stale([...]any{state.Sum64(), query.PairBy, query.GroupBy, fmt.Sprint(s.filter.where)}) {
		return true
	}
	narrower := tasks.Query{Where: s.filter.where}
	ui.Start(s.env.Loop, &s.loading.Task, "", func(ctx context.Context) (*tasks.Table, error) {
		runs, _ := query.Select(all)
		if runs, _ = narrower.Select(runs); len(runs) == 0 {
			return nil, cmp.Or(narrower.CheckWhere(all), sessions.Errorf(sessions.ErrNotFound, "no run matches"))
		}
		return tasks.Load(ctx, s.env.Reader, tasks.Heads(runs), query)
	}, func(table *tasks.Table, err error) {
		was, _ := s.tasks.selected()
		s.table, s.problem = table, err
		s.failures.load()
		s.tasks.rebuild(was.Key)
	})
	return true
}

var seed = maphash.MakeSeed()

// Frame implements app.Screen.
func (s *Screen) Frame() *ui.Frame { return s.frame }

// Heading implements app.Screen.
func (s *Screen) Heading() app.Heading {
	heading := app.Heading{Name: "tasks", Detail: termtext.Line(ui.Join(" by ", s.query.PairBy, s.query.GroupBy))}
	if s.table != nil {
		heading.Status = s.env.Theme.Muted.Paintf("%s · %s", termtext.Count(len(s.table.Tasks), "task"), termtext.Count(len(s.table.Runs), "run"))
	}
	return heading
}

// Close implements app.Screen.
func (s *Screen) Close() {
	for _, task := range []*ui.Task{&s.loading.Task, &s.why.loading.Task, &s.failures.loading} {
		task.Cancel()
	}
}

// Actions implements app.Screen.
func (s *Screen) Actions() []ui.Action {
	task, ok := s.tasks.selected()
	relabel := func(title string, label *string, taken string) func() {
		return func() {
			askLabel(s.env, title, *label, taken, func(chosen string) {
				*label = chosen
				s.Refresh()
			})
		}
	}
	actions := []ui.Action{
		ui.On(keys.CompareTask, func() { s.compare(task) }).Unless(!ok, "No task is selected"),
		ui.On(keys.NextClass, s.nextClass).Unless(s.table == nil, "There are no tasks"),
		ui.On(keys.FilterTasks, func() {
			s.env.Ask(ui.Prompt{Title: "/", Inline: true, Value: s.filter.text, Accept: func(string) error { return nil }, Changed: func(text string) {
				s.setFilter(parseFilter(text))
			}})
		}),
		ui.On(keys.GroupBy, relabel("Label that names the groups", &s.query.GroupBy, s.query.PairBy)),
		ui.On(keys.PairBy, relabel("Label that names the task", &s.query.PairBy, s.query.GroupBy)),
	}
	if s.filter.String() != "" {
		actions = append(actions, ui.On(keys.Back, func() { s.setFilter(filter{}) }))
	}
	return actions
}

func (s *Screen) setFilter(f filter) {
	s.filter = f
	s.tasks.rebuild("")
	s.Refresh()
}

// nextClass shows each class of task in turn, and then all again.
func (s *Screen) nextClass() {
	f := s.filter
	next := 1 + slices.IndexFunc(s.table.Classes, func(c tasks.ClassCount) bool { return c.Name == f.class })
	if f.class = ""; next < len(s.table.Classes) {
		f.class = s.table.Classes[next].Name
	}
	s.setFilter(f)
}

func (s *Screen) compare(task tasks.Task) {
	a, b, ok := task.Contrast()
	if !ok {
		only := slices.IndexFunc(task.Cells, func(c tasks.Cell) bool { return len(c.Runs) > 0 })
		s.env.ShowStep(task.Cells[only].Runs[0].Session.ID, app.Head)
		return
	}
	s.env.Resolve(a.Session.ID, func(a sessions.Position) {
		s.env.Resolve(b.Session.ID, func(b sessions.Position) { s.env.ShowComparison(a, b) })
	})
}
