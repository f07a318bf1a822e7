package preview

import (
	"bytes"
	"context"
	"slices"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// printed is a step's output, followed by its figures and its table.
type printed struct {
	ui.Stack
	figures []figure
}

// WithResults draws a step's output and results. A table takes the place of its text in the output.
func WithResults(ctx context.Context, theme ui.Theme, chunks []sessions.Chunk, objects object.Getter, step sessions.Record) (ui.Document, error) {
	results, err := step.LoadResults(objects)
	if err != nil {
		return nil, err
	}
	p := &printed{Stack: ui.Stack{nil}}
	for _, result := range results {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		switch result.Type {
		case sessions.ResultImage:
			p.addFigure(ctx, theme, result.PNG)
		case sessions.ResultTable:
			chunks = withoutEnding(chunks, result.Text+"\n")
			p.addTable(theme, result.Table)
		case sessions.ResultValue: // its text is in the output
			p.addFormats(ctx, theme, result.Formats)
		}
	}
	p.Stack[0] = Output(theme, chunks)
	return p, nil
}

func (p *printed) addFigure(ctx context.Context, theme ui.Theme, png []byte) {
	doc, err := drawImage(ctx, theme, png)
	if err != nil {
		p.Stack = append(p.Stack, ui.Message(theme.Bad, "A figure cannot be shown: "+err.Error()))
		return
	}
	f := figure{doc.(ui.Fitted)}
	p.Stack, p.figures = append(p.Stack, ui.Lines{{}}, f), append(p.figures, f)
}

func (p *printed) addTable(theme ui.Theme, table *sessions.Table) {
	rows := slices.Concat([][]string{table.Columns}, table.Rows)
	for r, row := range rows {
		rows[r] = make([]string, len(row))
		for c, cell := range row {
			rows[r][c] = ui.Summary(cell)
		}
	}
	size := termtext.Count(table.TotalRows, "row") + ", " + termtext.Count(table.TotalColumns, "column")
	if columns := len(table.Columns) - table.IndexColumns; len(table.Rows) < table.TotalRows || columns < table.TotalColumns {
		size += "; the first " + termtext.Count(len(table.Rows), "row") + " and " + termtext.Count(columns, "column") + " were kept"
	}
	p.Stack = append(p.Stack, ui.Lines{{}}, ui.Message(theme.Muted, size), NewTable(theme, rows))
}

// Resize fits a document's figures, if it has any, to the inside of a pane.
func Resize(doc ui.Document, width, height int) {
	if p, ok := doc.(*printed); ok {
		for _, f := range p.figures {
			f.picture.Fit(ui.View{Width: max(width-2, 1), Height: height})
		}
	}
}

// figure lets a picture stand among other documents, which do not lay themselves out.
type figure struct{ picture ui.Fitted }

func (f figure) Len() int { return f.picture.Len() }

func (f figure) Line(i int) ui.Line { return ui.Line{Text: f.picture.Rows(i)[0], Flow: ui.Rigid} }

// withoutEnding takes text off the end of stdout, if that is how it ends.
func withoutEnding(chunks []sessions.Chunk, text string) []sessions.Chunk {
	for i, chunk := range slices.Backward(chunks) {
		if chunk.Stream == sessions.Stdout {
			chunks = slices.Clone(chunks)
			chunks[i].Data = bytes.TrimSuffix(chunk.Data, []byte(text))
			break
		}
	}
	return chunks
}
