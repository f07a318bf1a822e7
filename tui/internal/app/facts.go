package app

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// Facts describes a session as a whole.
func (e *Env) Facts(s sessions.Session) (lines ui.Lines) {
	field := func(name, text string) { lines.Field(e.Theme.Muted.Paint(termtext.Pad(name, 10)), "", text) }
	field("task", termtext.Fit(ui.Summary(s.Task), 240))
	machine := ui.Join(", ", s.Config.Backend, s.Config.Image)
	if s.Config.CPUs > 0 {
		machine = ui.Join(", ", machine, termtext.Count(s.Config.CPUs, "CPU"))
	}
	if s.Config.Memory > 0 {
		machine = ui.Join(", ", machine, termtext.Bytes(s.Config.Memory))
	}
	field("machine", ui.Summary(machine))
	field("network", ui.Summary(strings.Join(s.Config.AllowHosts, ", ")))
	if s.Origin != nil {
		field("imported", ui.Summary(ui.Join(", ", s.Origin.Format, s.Origin.Path)))
	}
	if parent, ok := e.Catalog.Session(s.Parent); ok {
		field("from", parent.Ref(s.Fork))
	}
	field("started", s.Created.Local().Format("2 Jan 2006 15:04"))
	if s.Verdict != nil && s.Verdict.Score != nil {
		field("score", fmt.Sprint(*s.Verdict.Score))
	}
	if ending := s.Ended(); ending.Abnormal() {
		field("ended", ui.Summary(ui.Join(": ", string(ending.Kind), ending.Detail)))
	}
	field("failing", ui.Summary(strings.Join(s.FailingTests(), ", ")))
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		labels = append(labels, key+"="+s.Labels[key])
	}
	field("labels", ui.Summary(strings.Join(labels, " ")))
	return lines
}
