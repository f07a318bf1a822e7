package tui

import (
	"context"
	"fmt"
	"image"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"

	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/applying"
	"github.com/stepwind/stepwind/tui/internal/cause"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/tasktable"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// model is the one Bubble Tea model. It passes input to the top screen.
type model struct {
	env     *app.Env
	trail   *trail
	cause   cause.Tools
	apply   applying.Opener
	profile colorprofile.Profile

	width, height int
	frame         string
	ascii         bool
	mouseReleased bool
	ticking       bool
}

func newModel(ctx context.Context, options Options, profile colorprofile.Profile) (*model, error) {
	all, err := options.Reader.Sessions()
	if err != nil {
		return nil, err
	}
	env := &app.Env{Desk: ui.NewDesk(ctx, ui.NewTheme(profile, nil), options.getenv), Reader: options.Reader}
	env.Client, env.Images = options.Client, options.Images
	env.Catalog = app.NewCatalog(env, all)
	m := &model{env: env, profile: profile, width: 80, height: 24, ascii: options.getenv("STEPWIND_ASCII") != ""}
	m.offer(options)
	m.trail = newTrail(env)
	m.cause = cause.Tools{Env: env, Open: m.trail.push}
	m.apply = applying.Opener{Env: env, Store: options.ApplyStore, Remote: options.Remote}
	if err := m.trail.open(options.Refs); err != nil {
		env.Loop.Close()
		return nil, err
	}
	if options.Tasks.PairBy != "" {
		env.Push(tasktable.New(env, options.Tasks))
	}
	m.frame = m.draw()
	return m, nil
}

func (m *model) Init() tea.Cmd { return tea.Batch(tea.RequestBackgroundColor, m.env.Loop.Wait) }

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case ui.Callback:
		msg()
	case tea.WindowSizeMsg:
		if msg.Width > 0 && msg.Height > 0 {
			m.width, m.height = msg.Width, msg.Height
		}
	case tea.BackgroundColorMsg:
		*m.env.Theme = ui.NewTheme(m.profile, msg.Color)
	case tea.KeyPressMsg, tea.PasteMsg, tea.MouseClickMsg, tea.MouseWheelMsg:
		m.input(msg)
	default:
		return m, nil
	}
	// Drawing is what asks for a pane's contents, so it comes before asking whether anything is under way.
	m.frame = m.draw()
	if !m.ticking && (!m.env.Loop.Idle() || m.env.Catalog.AnyRunning()) {
		m.ticking = true
		m.env.Loop.Command(tea.Tick(ui.SpinnerStep, func(time.Time) tea.Msg { return ui.Callback(func() { m.ticking = false }) }))
	}
	return m, m.env.Loop.Commands()
}

func (m *model) View() tea.View {
	view := tea.View{Content: m.frame, AltScreen: true, MouseMode: tea.MouseModeCellMotion}
	if m.mouseReleased {
		view.MouseMode = tea.MouseModeNone
	}
	return view
}

func (m *model) input(msg tea.Msg) {
	m.env.Notice = ""
	if overlay := m.env.Overlay(); overlay != nil {
		overlay.Update(msg)
		return
	}
	frame := m.trail.top().Frame()
	switch msg := msg.(type) {
	case tea.KeyPressMsg:
		key, actions := msg.String(), m.actions()
		if i := slices.IndexFunc(actions, func(a ui.Action) bool { return a.Binding.Matches(key) }); i >= 0 {
			frame.Pressed(key)
			m.env.Perform(actions[i])
		} else if slices.ContainsFunc(keys.All(), func(b *keys.Binding) bool { return b.Matches(key) }) {
			m.env.Refuse(fmt.Sprintf("%s does nothing here: %s lists the keys that do", key, keys.Help))
		}
	case tea.MouseWheelMsg:
		frame.Scroll(image.Pt(msg.X, msg.Y-headerHeight), ui.WheelRows(msg))
	case tea.MouseClickMsg:
		if msg.Button == tea.MouseLeft {
			frame.Click(image.Pt(msg.X, msg.Y-headerHeight))
		}
	}
}

// actions lists what keys do now. The focused pane has the first claim on a key.
func (m *model) actions() []ui.Action { return ui.Reachable(m.offered()) }

// palette offers every action in the key table. One that belongs to another pane goes there first.
func (m *model) palette() {
	frame, known := m.trail.top().Frame(), m.offered()
	for _, pane := range frame.Panes {
		for _, action := range pane.Actions() {
			known = append(known, ui.On(action.Binding, func() {
				frame.Focus(pane)
				m.env.Perform(action)
			}).Unless(action.Refusal != "", action.Refusal))
		}
	}
	var actions []ui.Action
	for _, binding := range keys.All() {
		action := ui.Action{Binding: binding, Refusal: "This does nothing here: it belongs to " + binding.Section}
		if i := slices.IndexFunc(known, func(a ui.Action) bool { return a.Binding == binding }); i >= 0 {
			action = known[i]
		}
		if binding.Named() {
			actions = append(actions, action)
		}
	}
	m.env.Palette(actions)
}

func (m *model) offered() []ui.Action {
	screen := m.trail.top()
	return slices.Concat(screen.Frame().Focused().Actions(), screen.Actions(), m.cause.Actions(screen), m.apply.Actions(screen), screen.Frame().Actions(), []ui.Action{
		ui.On(keys.Back, m.trail.back),
		ui.On(keys.Help, func() { m.env.Help(m.actions(), m.palette) }),
		ui.On(keys.Palette, m.palette),
		ui.On(keys.Quit, m.quit),
		ui.On(keys.Interrupt, func() {
			if !m.env.Loop.Interrupt() {
				m.leave()
			}
		}),
		ui.On(keys.Suspend, func() { m.env.Loop.Command(tea.Suspend) }),
		ui.On(keys.Mouse, func() {
			m.mouseReleased = !m.mouseReleased
			m.env.Say(map[bool]string{true: "The mouse now selects text", false: "The mouse now scrolls and clicks"}[m.mouseReleased])
		}),
	})
}

func (m *model) quit() {
	if m.env.Working() {
		m.env.Confirm("Quit", "Something that you started is still running. Quitting interrupts it.", "quit", m.leave)
		return
	}
	m.leave()
}

// leave quits, but not without asking if that would release a held call.
func (m *model) leave() {
	quit := func() { m.env.Loop.Command(tea.Quit) }
	if names := m.env.Catalog.Holding(); len(names) > 0 {
		m.env.Confirm("Quit", "Quitting lets the held call of "+strings.Join(names, " and ")+" run.", "quit", quit)
		return
	}
	quit()
}
