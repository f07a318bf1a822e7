package preview

import (
	"context"
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"golang.org/x/net/html"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// addFormats shows the other forms of a notebook's result: a page as its text, a photograph as a figure, and the rest by name.
func (p *printed) addFormats(ctx context.Context, theme ui.Theme, formats map[string]string) {
	for _, kind := range slices.Sorted(maps.Keys(formats)) {
		text := formats[kind]
		switch kind {
		case "text/plain":
			continue
		case "image/jpeg":
			photo, _ := base64.StdEncoding.DecodeString(text) // addFigure says what is wrong with it
			p.addFigure(ctx, theme, photo)
			continue
		case "text/html":
			text = pageText(text)
		case "text/markdown", "text/latex":
		default:
			text = "`stepwind show --json` has it"
		}
		p.Stack = append(p.Stack, ui.Lines{{}}, ui.Message(theme.Muted, ui.Summary(kind)), Output(theme, []sessions.Chunk{{Data: []byte(text)}}))
	}
}

var blockTags = strings.Fields("p div br tr li h1 h2 h3 h4 h5 h6 pre table ul ol")

// pageText returns what a reader would see of a page, with a line for each block and each row of a table.
func pageText(page string) string {
	var lines []string
	var line []string
	endLine := func() {
		if len(line) > 0 {
			lines, line = append(lines, strings.Join(line, " ")), nil
		}
	}
	hidden := false
	for tokens := html.NewTokenizer(strings.NewReader(page)); tokens.Next() != html.ErrorToken; {
		switch token := tokens.Token(); {
		case token.Type == html.TextToken && !hidden:
			line = append(line, strings.Fields(token.Data)...)
		case token.Type == html.TextToken || token.Type == html.CommentToken:
		case token.Data == "script" || token.Data == "style":
			hidden = token.Type == html.StartTagToken
		case slices.Contains(blockTags, token.Data):
			endLine()
		case token.Type == html.StartTagToken && (token.Data == "td" || token.Data == "th") && len(line) > 0:
			line = append(line, "│")
		}
	}
	endLine()
	return strings.Join(lines, "\n")
}
