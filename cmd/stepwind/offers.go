package main

import (
	"cmp"
	"context"
	"os/exec"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions/importer"
	"github.com/stepwind/stepwind/tui"
)

// firstOffers are three things to do with an empty store, fitted to what is on this machine.
func firstOffers(ctx context.Context) []tui.Offer {
	record := tui.Offer{Title: "Record your own agent, in a copy of this folder", Args: []string{"agent", "--help"}}
	for _, agent := range slices.Backward([][2]string{{"claude", "Claude Code"}, {"codex", "Codex"}}) {
		if _, err := exec.LookPath(agent[0]); err == nil {
			record = tui.Offer{Title: "Record " + agent[1] + ", in a copy of this folder", Args: []string{"agent", "--", agent[0]}}
		}
	}
	open := tui.Offer{Title: "Open a transcript (none is in Claude Code's or Codex's folders)", Args: []string{"import", "--help"}}
	for _, run := range importer.Recent(ctx, 1) {
		open = tui.Offer{
			Title: "Open your " + run.Format + " run from " + humanize.Time(run.Modified) + ": " + cmp.Or(gist(run.Task), termtext.Line(run.WorkDir)),
			Args:  []string{"open", run.Path},
		}
	}
	return []tui.Offer{{Title: "Watch the demo: an agent fails, and is put right (needs no key)", Args: []string{"demo"}}, record, open}
}

// sayOffers is the empty store's screen, for where there is no TUI.
func (a *app) sayOffers(ctx context.Context) {
	message := "there are no sessions yet. Three ways to start:"
	for _, offer := range firstOffers(ctx) {
		message += "\n" + offer.Title + "\n    " + offer.Command()
	}
	a.say(message)
}

// takeOffer runs the command that was chosen in the TUI, with the same store and options.
func (a *app) takeOffer(ctx context.Context, offer tui.Offer) error {
	a.say("running `" + offer.Command() + "`")
	next := newApp()
	next.stdin, next.stdout, next.stderr = a.stdin, a.stdout, a.stderr
	return exitCode(next.run(ctx, append([]string{"--store", a.storeDir}, offer.Args...)))
}
