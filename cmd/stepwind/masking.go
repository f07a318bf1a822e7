package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/sessions"
)

// masking says what a command hides of the recordings. The zero value hides all that it can.
type masking struct {
	reveal bool
	// asData is set where the output is for a program, which needs a flagged test key as much as any other line.
	asData bool
	view   sessions.Reader
}

func (m *masking) addTo(root *cobra.Command) {
	for _, command := range root.Commands() {
		if slices.Contains([]string{"open", "log", "show", "ls", "cat", "export", "diff", "patch", "history", "blame"}, command.Name()) {
			command.Flags().BoolVar(&m.reveal, "reveal", false, "show what is stored exactly, with no secret or credential masked")
		}
	}
}

func (m *masking) over(reader sessions.Reader) sessions.Reader {
	switch {
	case m.view != nil:
	case m.reveal:
		m.view = sessions.Masked(reader, sessions.Exact)
	case m.asData:
		m.view = sessions.Masked(reader, sessions.MaskSecrets)
	default:
		m.view = sessions.Masked(reader, sessions.MaskAll)
	}
	return m.view
}

const maskedNotice = "secrets are masked with stars; --reveal gives the exact bytes"

// sayIfMasked follows output that could be taken for the exact bytes.
func (a *app) sayIfMasked() {
	if view, ok := a.masking.view.(interface{ HasMasked() bool }); ok && view.HasMasked() {
		a.say(maskedNotice)
	}
}
