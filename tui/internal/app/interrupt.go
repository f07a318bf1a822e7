package app

import (
	"context"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
)

// interrupt acts as Ctrl-C on a session's running step, whoever started it.
func (e *Env) interrupt(session sessions.Session) {
	var wasRunning bool
	e.Change("Interrupting "+session.Name, func(ctx context.Context, _ api.Listener) (err error) {
		wasRunning, err = e.Client.Interrupt(ctx, session.ID)
		return err
	}, func() {
		if wasRunning {
			e.Say("Interrupted the running step of " + session.Name)
		} else {
			e.Say("The step had already ended")
		}
	})
}
