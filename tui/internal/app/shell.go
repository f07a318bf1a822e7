package app

import (
	"context"
	"fmt"
	"io"
	"os"

	tea "charm.land/bubbletea/v2"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/ui"
	"github.com/stepwind/stepwind/tui/terminal"
)

// shell hands the terminal to a recorded shell at a step, and takes it back when that exits.
func (e *Env) shell(at sessions.Position) {
	e.continueFrom(at, false, func(session sessions.Session) {
		command := &shellCommand{env: e, session: session.Name}
		e.Loop.Command(tea.Exec(command, func(err error) tea.Msg {
			return ui.Callback(func() {
				e.Catalog.Refresh(nil)
				if err != nil {
					e.Fail(err)
					return
				}
				e.Say(fmt.Sprintf("The shell recorded %s in %s", termtext.Count(command.ended.Steps, "step"), session.Name))
			})
		}))
	})
}

// shellCommand is a tea.ExecCommand.
type shellCommand struct {
	env     *Env
	session string
	in, out *os.File
	ended   api.TerminalEnded
}

func (c *shellCommand) SetStdin(r io.Reader)  { c.in, _ = r.(*os.File) }
func (c *shellCommand) SetStdout(w io.Writer) { c.out, _ = w.(*os.File) }
func (c *shellCommand) SetStderr(io.Writer)   {}

func (c *shellCommand) Run() (err error) {
	if c.env.Client == nil {
		return errNoRecorder
	}
	c.ended, err = terminal.Attach(context.Background(), c.env.Client, c.session, c.in, c.out)
	return err
}
