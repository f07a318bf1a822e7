package ui

import (
	"slices"
	"strings"

	"charm.land/bubbles/v2/textarea"
	tea "charm.land/bubbletea/v2"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/tui/internal/keys"
)

// Snippet is source text in some language.
type Snippet struct{ Lang, Code string }

// CodePrompt asks for code, which may have several lines.
type CodePrompt struct {
	Title, Help string
	Start       Snippet
	// Languages are what the user can choose from, and History is oldest first.
	Languages []string
	History   []Snippet
	Accept    func(Snippet)
	// Try, if set, is a second way to accept the code, with a key of its own.
	Try func(Snippet)
}

// A text area turns tabs into spaces, which would break a Makefile, so they go in disguise.
const tabStandIn = "⇥"

// AskCode opens a prompt for code.
func (d *Desk) AskCode(p CodePrompt) {
	area := textarea.New()
	area.Prompt, area.ShowLineNumbers, area.MaxHeight = "", false, 0
	area.DynamicHeight, area.MinHeight, area.MaxContentHeight = true, 1, 10_000
	area.KeyMap.Paste.SetEnabled(false)
	area.SetStyles(textarea.Styles{})
	area.Focus()
	c := &codePrompt{CodePrompt: p, desk: d, area: area, recalled: len(p.History)}
	c.set(p.Start)
	d.Raise(c)
}

type codePrompt struct {
	CodePrompt
	desk *Desk
	area textarea.Model
	// given is the text last put in the area, which cannot hold every byte, and shown is what it made of it.
	given    Snippet
	shown    string
	recalled int
}

func (c *codePrompt) set(s Snippet) {
	c.area.SetValue(strings.ReplaceAll(s.Code, "\t", tabStandIn))
	c.given, c.shown = s, c.area.Value()
}

func (c *codePrompt) snippet() Snippet {
	if c.area.Value() == c.shown {
		return c.given
	}
	return Snippet{c.given.Lang, strings.ReplaceAll(c.area.Value(), tabStandIn, "\t")}
}

// lossy reports whether editing in the area would change more than was meant.
func (c *codePrompt) lossy() bool {
	return strings.ReplaceAll(c.shown, tabStandIn, "\t") != c.given.Code
}

func (c *codePrompt) Update(msg tea.Msg) {
	if paste, ok := msg.(tea.PasteMsg); ok {
		c.area.InsertString(strings.NewReplacer("\t", tabStandIn, "\r\n", "\n").Replace(paste.Content))
		return
	}
	press, _ := msg.(tea.KeyPressMsg)
	switch key := press.String(); {
	case keys.Cancel.Matches(key):
		c.desk.Dismiss()
	case keys.Accept.Matches(key):
		c.hand(c.Accept)
	case keys.TryInput.Matches(key) && c.Try != nil:
		c.hand(c.Try)
	case keys.NewLine.Matches(key):
		c.area.InsertRune('\n')
	case keys.Language.Matches(key):
		c.given.Lang = c.Languages[(slices.Index(c.Languages, c.given.Lang)+1)%len(c.Languages)]
	case keys.EditInput.Matches(key):
		code := TextExport("the code", FileName(c.given.Lang), c.snippet().Code)
		code.Edited = func(draft Draft) {
			c.set(Snippet{c.given.Lang, strings.TrimSuffix(draft.Text, "\n")})
			draft.Discard()
		}
		c.desk.Edit(code)
	case keys.Earlier.Matches(key) && c.area.Line() == 0 && c.recalled > 0:
		c.recall(-1)
	case keys.Later.Matches(key) && c.area.Line() == c.area.LineCount()-1 && c.recalled < len(c.History):
		c.recall(1)
	default:
		c.area, _ = c.area.Update(msg)
	}
}

func (c *codePrompt) hand(to func(Snippet)) {
	if s := c.snippet(); strings.TrimSpace(s.Code) != "" {
		c.desk.Dismiss()
		to(s)
	}
}

func (c *codePrompt) recall(by int) {
	if c.recalled == len(c.History) {
		c.Start = c.snippet()
	}
	if c.recalled += by; c.recalled == len(c.History) {
		c.set(c.Start)
		return
	}
	c.set(c.History[c.recalled])
}

// FileName returns a name that tells editors and highlighters the language.
func FileName(lang string) string {
	return "step." + map[string]string{"sh": "sh", "python": "py", "node": "js", "": "txt"}[lang]
}

func (c *codePrompt) Draw(width, height int) ([]string, string) {
	theme := c.desk.Theme
	footer := c.desk.Hints(width, keys.Accept, keys.Cancel, keys.Language, keys.NewLine, keys.EditInput)
	if c.Try != nil {
		footer = c.desk.Hints(width, keys.Accept, keys.TryInput, keys.Cancel, keys.NewLine, keys.EditInput)
	}
	width = min(width, 96)
	help := indented(theme.Muted, c.Help, width)
	if c.lossy() {
		help = indented(theme.Warn, "This prompt cannot hold all of the command as it was: press "+keys.EditInput.String()+" to edit it exactly.", width)
	}
	c.area.MaxHeight = max(min(height-2-len(help), 16), 1)
	c.area.SetWidth(max(width-6, 2))
	c.area, _ = c.area.Update(nil) // scrolls to the cursor

	box := Box{Title: termtext.Line(c.Title)}
	for _, lang := range c.Languages {
		if lang == c.given.Lang {
			box.Note = Join(" ", box.Note, theme.Accent.And(Bold).Paint("["+lang+"]"))
		} else {
			box.Note = Join(" ", box.Note, theme.Muted.Paint(lang))
		}
	}
	lead := theme.Accent.Paint(" › ")
	for line := range strings.SplitSeq(c.area.View(), "\n") {
		box.Lines, lead = append(box.Lines, lead+line), "   "
	}
	box.Lines = append(box.Lines, help...)
	return theme.Enclose(box, width, min(len(box.Lines)+2, height), true), footer
}
