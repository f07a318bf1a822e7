package timeline

import (
	"fmt"
	"strings"

	"github.com/stepwind/stepwind/tui/internal/ui"
)

// countWidth is the room for a point's passes and runs.
const countWidth = 5

// plotWidth returns the cells that the chart's scale gets in a row of some width.
func plotWidth(row int) int { return min(max(row/5, 7), 15) }

// chartWidth returns what the chart takes of a row: nothing, unless the session has samples.
func (p *stepsPane) chartWidth(row int) int {
	if len(p.chart) == 0 {
		return 0
	}
	return 1 + plotWidth(row) + 1 + countWidth
}

// chartRow draws how often the agent passed when it ran on from a row's step.
func (p *stepsPane) chartRow(r row, width int) string {
	blank := strings.Repeat(" ", p.chartWidth(width))
	if blank == "" || r.heading || r.turn.exists() && r.turn.open || r.number > r.lane.Steps {
		return blank
	}
	step := p.history.step(&r.lane.Session, r.number)
	if step == nil || p.chart[step.ID].Runs == 0 {
		return blank
	}
	t, point := p.env.Theme, p.chart[step.ID]
	ink := t.Bad
	if point.Promising() {
		ink = t.Good
	}
	left, line, right := point.Plot(plotWidth(width))
	return " " + t.Muted.Paint(left) + ink.Paint(line) + t.Muted.Paint(right) + " " + ui.Right(fmt.Sprintf("%d/%d", point.Passes, point.Runs), countWidth)
}
