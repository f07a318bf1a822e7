package transcript

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// prose gathers paragraphs, up to a limit.
type prose struct {
	text []byte
	cut  int64
}

func (p *prose) add(paragraph string) {
	if len(p.text) > 0 && paragraph != "" && p.cut == 0 {
		p.text = append(p.text, "\n\n"...)
	}
	kept := prefix(paragraph, max(maxProse-len(p.text), 0))
	p.text, p.cut = append(p.text, kept...), p.cut+int64(len(paragraph)-len(kept))
}

func (p *prose) take() string {
	if p.cut > 0 {
		p.text = fmt.Appendf(p.text, "\n[stepwind: %d bytes left out]", p.cut)
	}
	text := string(p.text)
	*p = prose{}
	return text
}

// Clip shortens text to about limit bytes. It returns a copy, which keeps no large record alive.
func Clip(text string, limit int) string {
	if len(text) > limit {
		return prefix(text, limit) + "…"
	}
	return strings.Clone(text)
}

func prefix(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit]
}
