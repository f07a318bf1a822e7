package tui

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions/sessionstest"
)

func TestAnEmptyStoreMakesItsOffers(t *testing.T) {
	offers := []Offer{{"Watch the demo", []string{"demo"}}, {"Open your run", []string{"open", "my run.jsonl"}}}
	var chosen Offer
	u := start(t, Options{Reader: sessionstest.Open(t), Offers: offers, Chose: func(offer Offer) { chosen = offer }}, 80, 24)
	u.sees("> Watch the demo", "stepwind open 'my run.jsonl'").press("j").refresh().sees("> Open your run").press("enter")
	require.Equal(t, offers[1], chosen)
}
