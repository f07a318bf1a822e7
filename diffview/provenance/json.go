package provenance

import (
	"maps"
	"slices"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// JSON returns the public form of a blamed file.
func (b Blamed) JSON() jsonview.Blame {
	view := jsonview.Blame{Path: b.Path, Lines: make([]jsonview.BlameLine, len(b.Lines)), Steps: []jsonview.Summary{}, Notice: b.Notice}
	writers := map[int]*sessions.Step{}
	for i, line := range b.Lines {
		v := &view.Lines[i]
		v.Line, v.PID, v.Program = i+1, line.PID, line.Program
		v.Text, v.TextBase64 = jsonview.Text(line.Text)
		if line.Step != nil {
			v.Step, writers[line.Step.Number] = &line.Step.Number, line.Step
		}
		if line.Path != b.Path {
			v.From = line.Path
		}
	}
	for _, number := range slices.Sorted(maps.Keys(writers)) {
		view.Steps = append(view.Steps, jsonview.Summarize(*writers[number]))
	}
	return view
}

// JSON returns the public form of a touch, with one page of its file lists.
func (t Touch) JSON(page jsonview.Page) jsonview.Touch {
	return jsonview.Touch{Summary: jsonview.Summarize(t.Step), Trace: jsonview.TraceOf(t.Trace(), page)}
}
