package screen

import (
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/ansi/parser"
)

// Parser reads a terminal's output, and keeps nothing of its control strings.
type Parser struct {
	*ansi.Parser
	last byte
}

// NewParser returns a Parser with no handlers.
func NewParser() *Parser {
	p := &Parser{Parser: ansi.NewParser()}
	p.SetDataSize(1)
	return p
}

// Take parses a byte, and reports whether it did. It drops one that belongs to a UTF-8 character, such as the ✳
// in a window's title, but would be taken for the end of the control string. The rest of that would then be drawn.
func (p *Parser) Take(b byte) bool {
	inString := p.State() != parser.GroundState && p.State() != parser.Utf8State
	if b == ansi.ST && inString && p.last >= utf8.RuneSelf {
		return false
	}
	p.last = b
	p.Advance(b)
	return true
}
