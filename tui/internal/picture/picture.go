// Package picture draws what a terminal shows as an SVG image, for the README
// and for looking at screens in tests.
package picture

import (
	"fmt"
	"html"
	"image/color"
	"strings"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
)

// The size of a cell, and of the margin, in pixels.
const cellWidth, cellHeight, margin = 8, 17, 12

// Palette is a terminal's colours: its background and text, and the first eight of ANSI's.
type Palette struct {
	Background, Text string
	Hues             [8]string
}

// Dark and Light are like the palettes that terminals come with.
var (
	Dark  = Palette{"#16181d", "#d4d7dd", [8]string{"#1d2026", "#f07178", "#8fce7a", "#e6c073", "#6fb1f2", "#c792ea", "#5fc9d4", "#d4d7dd"}}
	Light = Palette{"#ffffff", "#24292f", [8]string{"#24292f", "#c4262e", "#1a7f37", "#9a6700", "#0b5fc4", "#8544c9", "#1b7c83", "#6e7781"}}
)

func (p Palette) hex(c color.Color, otherwise string) string {
	switch c := c.(type) {
	case nil:
		return otherwise
	case ansi.BasicColor:
		return p.Hues[c%8]
	case ansi.IndexedColor:
		if c < 16 {
			return p.Hues[c%8]
		}
	}
	r, g, b, _ := c.RGBA()
	return fmt.Sprintf("#%02x%02x%02x", r>>8, g>>8, b>>8)
}

// Fonts seldom fill a cell exactly, so lines and blocks are drawn as paths, from the cell's corner.
var (
	strokes = map[string]string{
		"─": "m0 8.5h8", "│": "m4.5 0v17", "├": "m4.5 0v17m0-8.5h3.5", "┼": "m4.5 0v17m-4.5-8.5h8",
		"╭": "m8 8.5q-3.5 0-3.5 3.5v5", "╮": "m0 8.5q4.5 0 4.5 4.5v4", "╰": "m8 8.5q-3.5 0-3.5-3.5v-5", "╯": "m0 8.5q4.5 0 4.5-4.5v-4",
	}
	blocks = map[string]string{"▌": "h4v17h-4z", "▐": "m3 0h3v17h-3z", "▀": "h8v8.5h-8z", "┃": "m3 0h2v17h-2z"}
)

// SVG draws a frame: lines of text with colours, at most width cells wide.
func SVG(frame string, width int, palette Palette) string {
	return document(width, lines(frame), palette, draw(frame, width, palette))
}

// Animation shows frames of one size in turn, for so many seconds each, and then starts again.
// A viewer that asks for no motion, or cannot animate, gets the first.
func Animation(frames []string, seconds, width int, palette Palette) string {
	var body strings.Builder
	fmt.Fprintf(&body, "<style>@keyframes turn{0%%{visibility:visible}%.3f%%,to{visibility:hidden}}"+
		"@media (prefers-reduced-motion:no-preference){.frame{visibility:hidden;animation:turn %ds step-end infinite}}</style>\n",
		100/float64(len(frames)), seconds*len(frames))
	for i, frame := range frames {
		visibility := "hidden"
		if i == 0 {
			visibility = "visible"
		}
		fmt.Fprintf(&body, `<g class="frame" visibility="%s" style="animation-delay:%ds">`+"\n%s</g>\n", visibility, i*seconds, draw(frame, width, palette))
	}
	return document(width, lines(frames[0]), palette, body.String())
}

func lines(frame string) int { return strings.Count(frame, "\n") + 1 }

func draw(frame string, width int, palette Palette) string {
	height := lines(frame)
	terminal := vt.NewEmulator(width, height)
	defer terminal.Close()
	_, _ = terminal.WriteString(strings.ReplaceAll(frame, "\n", "\r\n")) // it fails only once closed

	c := canvas{palette: palette, paths: map[string]*strings.Builder{}}
	for y := range height {
		for x := 0; x < width; {
			first, run := terminal.CellAt(x, y), []*uv.Cell(nil)
			for end := x; end < width && terminal.CellAt(end, y).Style.Equal(&first.Style); end++ {
				run = append(run, terminal.CellAt(end, y))
			}
			c.run(x*cellWidth, y*cellHeight, run)
			x += len(run)
		}
	}
	var paths strings.Builder
	for _, paint := range c.paints {
		fmt.Fprintf(&paths, "<path %s d=\"%s\"/>\n", paint, c.paths[paint])
	}
	return c.backgrounds.String() + paths.String() + c.texts.String()
}

func document(width, height int, palette Palette, body string) string {
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" `+
		`font-family="ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace" font-size="13.3">`+"\n"+
		`<rect width="100%%" height="100%%" rx="8" fill="%s"/>`+"\n"+`<g transform="translate(%d %[4]d)">`+"\n%s</g></svg>\n",
		width*cellWidth+2*margin, height*cellHeight+2*margin, palette.Background, margin, body)
}

type canvas struct {
	palette            Palette
	backgrounds, texts strings.Builder
	// paths joins the shapes that are painted alike, and paints keeps their order.
	paths  map[string]*strings.Builder
	paints []string
}

func (c *canvas) path(paint string, x, y int, shape string) {
	if c.paths[paint] == nil {
		c.paths[paint], c.paints = &strings.Builder{}, append(c.paints, paint)
	}
	fmt.Fprintf(c.paths[paint], "M%d %d%s", x, y, shape)
}

// run draws neighbouring cells of one style. Each character is placed by itself, whatever its width in the font.
func (c *canvas) run(x, y int, cells []*uv.Cell) {
	style := cells[0].Style
	ink, paper := c.palette.hex(style.Fg, c.palette.Text), c.palette.hex(style.Bg, c.palette.Background)
	if style.Attrs&uv.AttrReverse != 0 {
		ink, paper = paper, ink
	}
	if paper != c.palette.Background {
		fmt.Fprintf(&c.backgrounds, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`+"\n", x, y, len(cells)*cellWidth, cellHeight, paper)
	}
	look := ""
	for _, attribute := range []struct {
		on  bool
		svg string
	}{
		{style.Attrs&uv.AttrBold != 0, ` font-weight="bold"`}, {style.Attrs&uv.AttrItalic != 0, ` font-style="italic"`},
		{style.Attrs&uv.AttrFaint != 0, ` opacity=".6"`}, {style.Underline != 0, ` text-decoration="underline"`},
	} {
		if attribute.on {
			look += attribute.svg
		}
	}
	var text string
	var places []string
	for i, cell := range cells {
		switch at := x + i*cellWidth; {
		case strokes[cell.Content] != "":
			c.path(`fill="none" stroke="`+ink+`"`+look, at, y, strokes[cell.Content])
		case blocks[cell.Content] != "":
			c.path(`fill="`+ink+`"`+look, at, y, blocks[cell.Content])
		case strings.TrimSpace(cell.Content) != "":
			text += cell.Content
			for range cell.Content {
				places = append(places, fmt.Sprint(at))
			}
		}
	}
	if text != "" {
		fmt.Fprintf(&c.texts, `<text x="%s" y="%d" fill="%s"%s>%s</text>`+"\n", strings.Join(places, " "), y+13, ink, look, html.EscapeString(text))
	}
}
