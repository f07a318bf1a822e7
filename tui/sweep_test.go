package tui

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/tree"
)

var awkwardTexts = []string{
	strings.Repeat("漢字と、かな", 40), "👩‍👩‍👧‍👦🇯🇵❤️1️⃣ e\u0301 " + strings.Repeat("🙂", 150),
	"\x1b]0;title\a\x1b[?1049h\x1b]8;;x\a\x1b]52;c;eA==\a\x1b[2J\x1b[31mred\ttab\rover\b\x07\x9b\xff\u202e\x1b[", strings.Repeat("long", 5000), "two\nlines",
}

// awkward is a store with such text wherever text can go.
func awkward(t testing.TB) *store.Store {
	s := sessionstest.Open(t)
	steps := func(variant string) (steps []step) {
		for i, text := range awkwardTexts {
			name := text[:min(len(text), 200)]
			steps = append(steps, step{
				Command: text + variant, Stdout: text + "\n" + variant + text, Stderr: text, Exit: i % 2, Read: []string{"/" + name},
				Write: write(name, variant+text, "same.md", "# "+text+variant+"\n```\n"+text, "same.csv", text+","+variant+"\n1,"+text, "d/"+name+"/"+name+".json", text),
				Files: map[string]tree.File{"/workspace/link": {Kind: tree.Symlink, Target: text}},
				Edit: func(r *sessions.Record) {
					r.Agent = sessions.Agent{Prompt: text, Reasoning: text, Reply: text, Model: text}
					r.Notices, r.Dir = []string{text}, text
				},
			})
		}
		return steps
	}
	session := sessionstest.Create(t, s, strings.Repeat("名", 40), steps("a")...)
	sessionstest.Branch(t, s, session.Ref(1), "🙂-branch", steps("b")...)
	all := strings.Join(awkwardTexts, " ")
	if err := s.Update(func(tx *store.Tx) error {
		_, err := tx.SetDetails(session.ID, func(d *sessions.Details) { d.Task, d.Labels, d.Config.Image = all, map[string]string{all: all}, all })
		if err != nil {
			return err
		}
		return tx.AddNote(session.Head, all)
	}); err != nil {
		t.Fatal(err)
	}
	return s
}

var colours = regexp.MustCompile(`\x1b\[[0-9;]*m`)

// checkFrame wants a frame that fills the window exactly, with borders in line and nothing in it but text and colours.
func (u *user) checkFrame(after string) {
	u.Helper()
	lines := strings.Split(u.frame, "\n")
	if len(lines) != u.height {
		u.Fatalf("%s: %d lines at %dx%d:\n%s", after, len(lines), u.width, u.height, u.screen())
	}
	for y, painted := range lines {
		line := colours.ReplaceAllString(painted, "")
		last, _ := utf8.DecodeLastRuneInString(line)
		ragged := y > 0 && y < u.height-1 && !strings.ContainsRune("│╮╯▐┃┓┛", last)
		if ansi.StringWidth(painted) != u.width || ragged || !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return unicode.IsControl(r) || r == '\u202e' }) {
			u.Fatalf("%s: line %d at %dx%d is %d wide: %q\n%s", after, y, u.width, u.height, ansi.StringWidth(painted), line, u.screen())
		}
	}
}

func TestEveryScreenFitsEverySize(t *testing.T) {
	u := start(t, Options{Reader: awkward(t)}, 80, 24)
	tour := []string{
		"", "?", "esc n", "esc D", "esc enter", "[ 2", "[ 3", "p j", "[ j j", "d", "[ 4 +", "esc d esc E", "esc w", "esc /", "esc ctrl+p", "esc W", "esc , h", "c", "n 3", "n t 2", "u 4",
	}
	for _, keys := range tour {
		u.press(keys)
		for width, height := 40, 10; width <= 250; width, height = width+15, 10+(height+7)%61 {
			u.resize(width, height)
			u.checkFrame(keys)
		}
		for _, size := range [][2]int{{250, 70}, {40, 70}, {250, 10}, {20, 5}, {57, 14}, {80, 24}} {
			u.resize(size[0], size[1])
			u.checkFrame(keys)
		}
		u.resize(1, 1)
	}
}

// Whatever the user presses while looking, the frame stays whole.
func TestRandomKeys(t *testing.T) {
	keys := strings.Fields("j j k l l h g G J K [ ] ] { } f F t T < > enter enter enter esc tab tab 1 2 3 4 + d p u ( ) z n N 0 A B c space L , .")
	for seed, s := range []*store.Store{awkward(t), story(t)} {
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		u := start(t, Options{Reader: s, Environ: []string{"NO_COLOR=" + []string{"", "1"}[seed]}}, 100, 30)
		for i := range 500 {
			key := keys[random.IntN(len(keys))]
			if u.press(key).checkFrame(fmt.Sprintf("seed %d, key %d (%s)", seed, i, key)); u.env.Overlay() != nil {
				u.press("esc")
			}
			if i%25 == 0 {
				u.resize(40+random.IntN(160), 10+random.IntN(50))
			}
		}
	}
}
