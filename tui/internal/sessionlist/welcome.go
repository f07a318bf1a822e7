package sessionlist

import (
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// welcome tells the owner of an empty store how to start. The list's cursor is on one of the offers.
func (p *listPane) welcome(width, height int) []string {
	t, room := p.env.Theme, max(min(width-6, 72), 1)
	lines := []string{ui.Bold.Paint("Nothing is recorded yet"), ""}
	if width >= 62 && height >= 18 {
		lines = append(lines, "Stepwind records a sandbox one step at a time, so that you", "can go back to any step, branch from it and compare runs.", "")
	}
	for i, offer := range p.env.Offers {
		title := "  " + termtext.Fit(offer.Title, room)
		if i == p.Cursor() {
			title = t.Accent.Paint(">" + title[1:])
		}
		lines = append(lines, title, "    "+t.Muted.Paint(termtext.Fit(termtext.Line(offer.Command), room)))
		if height >= 15 {
			lines = append(lines, "")
		}
	}
	hint := "Try `stepwind demo`"
	if len(p.env.Offers) > 0 {
		hint = "Choose with the arrows and " + keys.Open.String()
	}
	return append(lines, t.Muted.Paint(termtext.Fit(hint+", or press "+keys.NewSession.String()+" for an empty sandbox.", room)))
}
