package compare

import (
	"strings"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/preview"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// Until the pane has the focus, each side's words get so many rows, which hold at least so many characters.
const briefRows, briefLength = 3, 100

// reasoning is a document of what each side was asked and said before the steps of a row.
type reasoning struct {
	// briefs are the speeches from where the two sides first differ.
	speeches, briefs ui.Lines
	// whole reports whether they are shown in full.
	whole func() bool
	width int
}

// hasReasoning reports whether the runs part at a row, and either said why.
func hasReasoning(row diffview.Row) bool {
	said := func(step *sessions.Step) bool { return step != nil && step.Agent.Reasoning != "" }
	return row.Status != diffview.Same && (said(row.A) || said(row.B))
}

func newReasoning(theme *ui.Theme, row diffview.Row, whole func() bool) *reasoning {
	r := &reasoning{whole: whole}
	if row.Status == diffview.Same {
		return r
	}
	var prompts, thoughts [2]string
	for side, step := range [...]*sessions.Step{row.A, row.B} {
		if step != nil {
			prompts[side], thoughts[side] = strings.Join(strings.Fields(step.Agent.Prompt), " "), strings.Join(strings.Fields(step.Agent.Reasoning), " ")
		}
	}
	add := func(verb string, ink ui.Ink, texts [2]string) {
		var briefs [2]string
		briefs[0], briefs[1] = diffview.Contrast(texts[0], texts[1], briefLength)
		for side, letter := range [...]string{"A", "B"} {
			label := theme.Note.And(ui.Bold).Paint(letter) + theme.Muted.Paint(verb)
			if speech := preview.Speech(label, ink, texts[side]); len(speech) > 0 {
				r.speeches, r.briefs = append(r.speeches, speech[0]), append(r.briefs, append(preview.Speech(label, ink, briefs[side]), speech...)[0])
			}
		}
	}
	if prompts[0] != prompts[1] {
		add(" was asked", ui.Bold, prompts)
	}
	add(" said", ui.Italic, thoughts)
	return r
}

// Len implements ui.Document.
func (r *reasoning) Len() int { return len(r.speeches) }

// Line implements ui.Document.
func (r *reasoning) Line(i int) ui.Line { return r.speeches[i] }

// Fit implements ui.Fitted.
func (r *reasoning) Fit(view ui.View) { r.width = view.Width }

// Rows implements ui.Fitted.
func (r *reasoning) Rows(i int) []string {
	rows := ui.Wrap(r.speeches[i].Text, r.width)
	if len(rows) <= briefRows || r.whole() {
		return rows
	}
	if rows = ui.Wrap(r.briefs[i].Text, r.width); len(rows) > briefRows {
		rows = append(rows[:briefRows-1], termtext.Fit(rows[briefRows-1]+" …", r.width))
	}
	return rows
}
