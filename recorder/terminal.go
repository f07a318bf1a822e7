package recorder

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

// terminal is an interactive shell that is being recorded.
type terminal struct {
	*guest.Terminal
	seat    *seat
	sandbox *sandbox
	session sessions.Session
	screen  screen
}

// Terminal runs an interactive shell in a session's machine until it exits or
// the context ends, and records each command line as a step. The listener's
// output is for a screen. Between commands, other clients may take steps too.
func (r *Recorder) Terminal(ctx context.Context, name string, size api.TerminalInput, input <-chan api.TerminalInput, listener api.Listener) (ended api.TerminalEnded, err error) {
	ctx, done, err := r.begin(ctx)
	if err != nil {
		return ended, err
	}
	defer done()
	t, err := r.openTerminal(ctx, name, size, listener)
	if err != nil {
		return ended, err
	}
	defer r.closeTerminal(t)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go t.forward(ctx, input)

	for {
		event, err := t.Next(ctx)
		switch {
		case err != nil:
			return ended, t.explain(ctx, err)
		case event.Kind == guest.TerminalExit:
			return ended, nil
		case event.Kind == guest.TerminalOutput:
			t.screen.draw(event.Data)
		case event.Kind == guest.TerminalStart:
			draft := sessions.Record{Kind: sessions.KindExec, Lang: guest.Shell, Command: string(event.Data)}
			if _, err := r.record(ctx, t.session.ID, draft, api.Listener{Notice: listener.Notice}, t.follow); err != nil {
				return ended, t.explain(ctx, err)
			}
			ended.Steps++
			// The shell goes on at the next read, which must wait for the snapshot's turn to end.
			if s, err := r.take(ctx, t.session.ID); err == nil {
				r.release(s)
			}
		}
	}
}

func (r *Recorder) openTerminal(ctx context.Context, name string, size api.TerminalInput, listener api.Listener) (*terminal, error) {
	if size.Columns == 0 || size.Rows == 0 {
		return nil, sessions.Errorf(sessions.ErrInvalid, "a terminal needs its columns and rows first")
	}
	s, session, err := r.takeSession(ctx, name)
	if err != nil {
		return nil, err
	}
	defer r.release(s)
	t := &terminal{seat: s, session: session}
	head, err := r.store.Step(session.Head)
	if err != nil {
		return nil, err
	}
	if t.sandbox, err = r.wake(ctx, s, sessions.Position{Session: session, Step: head}, listener); err != nil {
		return nil, err
	}
	t.screen.listener, t.screen.redactor.Set = listener, t.sandbox.secrets
	if t.sandbox.hasTerminal {
		return nil, sessions.Errorf(sessions.ErrConflict, "%s has a shell open already: leave that one, or open another on a branch with `stepwind branch %[1]s NAME`", session.Name)
	}
	request := guest.TerminalRequest{ID: rand.Text(), Name: session.Name, Columns: size.Columns, Rows: size.Rows}
	if t.Terminal, err = t.sandbox.Guest().OpenTerminal(ctx, request); err != nil {
		return nil, fmt.Errorf("open a terminal in %s: %w", session.Name, err)
	}
	t.sandbox.hasTerminal = true
	r.mu.Lock()
	defer r.mu.Unlock()
	s.waiting++ // until closeTerminal, so that the machine is never taken for idle
	return t, nil
}

func (r *Recorder) closeTerminal(t *terminal) {
	t.screen.flush()
	t.seat.turn <- struct{}{}
	defer r.release(t.seat)
	t.hangUp()
	t.sandbox.hasTerminal = false
}

func (t *terminal) hangUp() {
	ctx, cancel := context.WithTimeout(context.Background(), stopGrace)
	defer cancel()
	_ = t.Close(ctx) // if this fails the machine has, which the next step finds
}

func (t *terminal) forward(ctx context.Context, input <-chan api.TerminalInput) {
	for {
		select {
		case in := <-input:
			if t.Write(ctx, in.Keys, in.Columns, in.Rows) != nil {
				return // reading fails too, and says why
			}
		case <-ctx.Done():
			return
		}
	}
}

// follow is the action that lets a command line run, and takes down its output.
func (t *terminal) follow(ctx context.Context, a *attempt) error {
	if a.sandbox != t.sandbox {
		a.Interrupted, a.Notices = true, append(a.Notices, "this command never ran: its terminal's machine had been stopped or replaced")
		return nil
	}
	defer func() { a.Duration = time.Since(a.Started) }()
	var text transcript
	for {
		event, err := t.Next(ctx)
		switch {
		case err != nil && ctx.Err() != nil:
			t.hangUp()
			a.Interrupted, a.Notices = true, append(a.Notices, "the terminal was closed during this command")
			return nil
		case err != nil:
			return err
		case event.Kind == guest.TerminalOutput:
			t.screen.draw(event.Data)
			a.print(sessions.Stdout, text.take(event.Data))
		case event.Kind == guest.TerminalEnd:
			a.print(sessions.Stdout, text.held)
			a.ExitCode, a.Interrupted, a.Dir = &event.ExitCode, event.ExitCode == guest.ExitInterrupted, event.Dir
			return nil
		default:
			return errors.New("the guest's terminal started a command inside another")
		}
	}
}

// explain says why a terminal ended early. Hanging up is no error.
func (t *terminal) explain(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); errors.Is(cause, context.Canceled) {
		return nil
	} else if cause != nil {
		return cause
	}
	if t.sandbox.died() != nil {
		return fmt.Errorf("the machine of %s has ended: it was stopped, restored or deleted, or it failed (%w)", t.session.Name, err)
	}
	return err
}
