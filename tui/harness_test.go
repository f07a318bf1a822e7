package tui

import (
	"image/color"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/ansi"

	"github.com/stepwind/stepwind/tui/internal/ui"
)

// user drives the model without a terminal, and waits for it to be idle after every input.
type user struct {
	testing.TB
	*model
}

var dark, light = color.RGBA{0x16, 0x18, 0x1d, 0xff}, color.RGBA{0xff, 0xff, 0xff, 0xff}

func start(t testing.TB, options Options, width, height int) *user {
	t.Helper()
	profile := colorprofile.TrueColor
	if options.getenv("NO_COLOR") != "" {
		profile = colorprofile.ASCII
	}
	m, err := newModel(t.Context(), options, profile)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.env.Loop.Close)
	u := &user{t, m}
	u.send(tea.BackgroundColorMsg{Color: dark})
	u.resize(width, height)
	return u
}

func (u *user) send(msg tea.Msg) {
	u.Helper()
	u.Update(msg)
	for deadline := time.Now().Add(time.Minute); !u.env.Loop.Idle(); {
		if time.Now().After(deadline) {
			u.Fatalf("never idle:\n%s", u.screen())
		}
		u.Update(u.env.Loop.Wait())
	}
}

func (u *user) resize(width, height int) { u.send(tea.WindowSizeMsg{Width: width, Height: height}) }

var namedKeys = map[string]tea.KeyPressMsg{
	"enter": {Code: tea.KeyEnter}, "esc": {Code: tea.KeyEscape}, "tab": {Code: tea.KeyTab}, "up": {Code: tea.KeyUp},
	"space": {Code: tea.KeySpace, Text: " "},
}

func keyPress(key string) tea.KeyPressMsg {
	if press, ok := namedKeys[key]; ok {
		return press
	}
	if letter, ok := strings.CutPrefix(key, "ctrl+"); ok {
		return tea.KeyPressMsg{Code: rune(letter[0]), Mod: tea.ModCtrl}
	}
	return tea.KeyPressMsg{Code: []rune(key)[0], Text: key}
}

// press takes keys separated by spaces.
func (u *user) press(keys string) *user {
	u.Helper()
	for key := range strings.FieldsSeq(keys) {
		u.send(keyPress(key))
	}
	return u
}

// answer replaces a prompt's text and accepts it.
func (u *user) answer(text string) *user {
	u.Helper()
	u.press("ctrl+u").send(tea.PasteMsg{Content: text})
	return u.press("enter")
}

func (u *user) refresh() *user {
	u.send(ui.Callback(func() { u.env.Catalog.Refresh(nil) }))
	return u
}

func (u *user) screen() string { return ansi.Strip(u.frame) }

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

// sees checks for texts, taking any run of spaces as one.
func (u *user) sees(texts ...string) *user {
	u.Helper()
	for _, text := range texts {
		if !strings.Contains(squeeze(u.screen()), text) {
			u.Fatalf("%q is not on the screen:\n%s", text, u.screen())
		}
	}
	return u
}

func (u *user) misses(texts ...string) *user {
	u.Helper()
	for _, text := range texts {
		if strings.Contains(squeeze(u.screen()), text) {
			u.Fatalf("%q is on the screen:\n%s", text, u.screen())
		}
	}
	return u
}
