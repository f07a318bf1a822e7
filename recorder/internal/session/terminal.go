package session

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/machine"
	"github.com/stepwind/stepwind/recorder/internal/step"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

// interruptGrace is how long a command line has to end after Ctrl-C from another client, before its terminal is closed.
const interruptGrace = 2 * time.Second

// terminal is an interactive shell that is being recorded.
type terminal struct {
	*guest.Terminal
	// open ends when the client hangs up.
	open    context.Context
	machine *machine.Machine
	session sessions.Session
	screen  screen
}

// Terminal runs an interactive shell in a session's machine until it exits or
// the context ends, and records each command line as a step.
func (m *Manager) Terminal(ctx context.Context, name string, size api.TerminalInput, input <-chan api.TerminalInput, listener api.Listener) (ended api.TerminalEnded, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	t, err := m.openTerminal(ctx, name, size, listener)
	if err != nil {
		return ended, err
	}
	defer m.closeTerminal(t)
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
			if err := m.recordLine(ctx, t, string(event.Data), listener); err != nil {
				return ended, t.explain(ctx, err)
			}
			ended.Steps++
		}
	}
}

func (m *Manager) recordLine(ctx context.Context, t *terminal, line string, listener api.Listener) error {
	turn, err := m.enter(ctx, t.session.ID, passesHeld, listener)
	if err != nil {
		return err
	}
	defer turn.end()
	draft := step.Draft{Record: sessions.Record{Kind: sessions.KindExec, Lang: guest.Shell, Command: line}, Run: t.follow}
	_, err = turn.record(draft, api.Listener{Notice: listener.Notice})
	turn.saveNow() // the shell goes on at the next read, which must come after the snapshot
	return err
}

func (m *Manager) openTerminal(ctx context.Context, name string, size api.TerminalInput, listener api.Listener) (*terminal, error) {
	if size.Columns == 0 || size.Rows == 0 {
		return nil, sessions.Errorf(sessions.ErrInvalid, "a terminal needs its columns and rows first")
	}
	turn, err := m.enter(ctx, name, passesHeld, listener)
	if err != nil {
		return nil, err
	}
	defer turn.end()
	t := &terminal{open: ctx, session: turn.session}
	if t.machine, err = turn.wakeAtHead(listener); err != nil {
		return nil, err
	}
	t.screen.listener, t.screen.redactor.Set = listener, t.machine.Secrets
	if turn.terminalOn == t.machine {
		return nil, sessions.Errorf(sessions.ErrConflict, "%s has a shell open already: leave that one, or open another on a branch with `stepwind branch %[1]s NAME`", t.session.Name)
	}
	request := guest.TerminalRequest{ID: rand.Text(), Name: t.session.Name, Columns: size.Columns, Rows: size.Rows}
	if t.Terminal, err = t.machine.Guest().OpenTerminal(ctx, request); err != nil {
		return nil, fmt.Errorf("open a terminal in %s: %w", t.session.Name, err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	turn.terminalOn = t.machine
	return t, nil
}

func (m *Manager) closeTerminal(t *terminal) {
	t.screen.flush()
	turn := m.claim(t.session.ID)
	defer turn.end()
	t.hangUp()
	m.mu.Lock()
	defer m.mu.Unlock()
	if turn.terminalOn == t.machine {
		turn.terminalOn = nil
	}
}

func (t *terminal) hangUp() {
	ctx, cancel := context.WithTimeout(context.Background(), step.StopGrace)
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
func (t *terminal) follow(interrupt context.Context, a *step.Attempt) error {
	if a.Machine != t.machine {
		a.Interrupted, a.Notices = true, append(a.Notices, "this command never ran: its terminal's machine had been stopped or replaced")
		return nil
	}
	defer func() { a.Duration = time.Since(a.Started) }()
	ctx, giveUp := context.WithCancel(t.open)
	defer giveUp()
	defer context.AfterFunc(interrupt, func() {
		time.AfterFunc(interruptGrace, giveUp)
		_ = t.Write(ctx, []byte{'C' & 0x1f}, 0, 0) // a failure shows in Next
	})()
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
			a.Print(sessions.Stdout, text.take(event.Data))
		case event.Kind == guest.TerminalEnd:
			a.Print(sessions.Stdout, text.held)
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
	if t.machine.Died() != nil {
		return fmt.Errorf("the machine of %s has ended: it was stopped, restored or deleted, or it failed (%w)", t.session.Name, err)
	}
	return err
}
