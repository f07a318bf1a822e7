package tui

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/stepwind/stepwind/tui/internal/app"
)

// Offer is a command that the screen of an empty store proposes.
type Offer struct {
	Title string
	// Args follow "stepwind".
	Args []string
}

// Command returns the offer as it would be typed.
func (o Offer) Command() string {
	words := []string{"stepwind"}
	for _, arg := range o.Args {
		word, _ := syntax.Quote(arg, syntax.LangBash) // only a NUL cannot be quoted, and no argument holds one
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func (m *model) offer(options Options) {
	for _, offer := range options.Offers {
		m.env.Offers = append(m.env.Offers, app.Offer{Title: offer.Title, Command: offer.Command(), Take: func() {
			options.Chose(offer)
			m.leave()
		}})
	}
}
