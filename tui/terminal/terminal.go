// Package terminal connects the user's terminal to a recorded shell or an agent in a sandbox.
package terminal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/charmbracelet/x/term"
	"github.com/muesli/cancelreader"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions"
)

// hangUpKeys, which is Ctrl-] three times, leaves a guest that no longer listens.
const hangUpKeys = "\x1d\x1d\x1d"

// hangUpGrace is how long the recorder has to answer a hang-up, during which no key works.
const hangUpGrace = 10 * time.Second

var errNoAnswer = errors.New("hung up, and the recorder did not answer: `stepwind log` shows what was recorded")

// Attach runs a shell at a session's head until it exits, and leaves the terminal as it found it.
func Attach(ctx context.Context, c *client.Client, session string, in, out *os.File) (ended api.TerminalEnded, err error) {
	err = lend(ctx, in, out, func(ctx context.Context, input <-chan api.TerminalInput, listener api.Listener) (err error) {
		listener.Say("each command line becomes a step of " + session + "; exit or Ctrl-D leaves")
		ended, err = c.Terminal(ctx, session, input, listener)
		return err
	})
	return ended, err
}

// lend gives the terminal to a call: its size and keys as input, and a listener that draws on it.
func lend(ctx context.Context, in, out *os.File, call func(context.Context, <-chan api.TerminalInput, api.Listener) error) (err error) {
	before, err := term.MakeRaw(in.Fd())
	if err != nil {
		return fmt.Errorf("this needs a terminal: %w", err)
	}
	defer func() { err = errors.Join(err, term.Restore(in.Fd(), before)) }()
	// A plain read could not be called off, and would take the first key meant for whatever comes next.
	keyboard, err := cancelreader.NewReader(in)
	if err != nil {
		return err
	}
	defer keyboard.Close()

	screen := newScreen(out)
	defer screen.reset()
	say := func(notice string) { screen.write([]byte("\x1b[2mstepwind: " + termtext.Line(notice) + "\x1b[m\r\n")) }

	ctx, cancel := context.WithCancelCause(ctx)
	typed, input := make(chan []byte), make(chan api.TerminalInput)
	go read(ctx, keyboard, typed)
	go func() {
		relay(ctx, out, typed, input)
		select {
		case <-time.After(hangUpGrace):
			cancel(errNoAnswer)
		case <-ctx.Done():
		}
	}()
	err = call(ctx, input, api.Listener{Notice: say, Output: func(chunk sessions.Chunk) { screen.write(chunk.Data) }})
	if err != nil && errors.Is(context.Cause(ctx), errNoAnswer) {
		err = errNoAnswer
	}
	if cancel(nil); keyboard.Cancel() {
		for range typed { // until the read has ended
		}
	}
	return err
}

// read passes on what is typed, until that ends or hangs up.
func read(ctx context.Context, keyboard io.Reader, typed chan<- []byte) {
	defer close(typed)
	var recent []byte
	for buffer := make([]byte, 4096); ; {
		n, err := keyboard.Read(buffer)
		recent = append(recent[max(len(recent)-len(hangUpKeys), 0):], buffer[:n]...)
		if err != nil || bytes.Contains(recent, []byte(hangUpKeys)) {
			return
		}
		select {
		case typed <- bytes.Clone(buffer[:n]):
		case <-ctx.Done():
			return
		}
	}
}

// relay sends the window's size, and then keys and new sizes as they come.
func relay(ctx context.Context, window *os.File, typed <-chan []byte, input chan<- api.TerminalInput) {
	defer close(input)
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	for next, open := size(window), true; open; {
		select {
		case input <- next:
		case <-ctx.Done():
			return
		}
		next = api.TerminalInput{}
		select {
		case next.Keys, open = <-typed:
		case <-resized:
			next = size(window)
		case <-ctx.Done():
			return
		}
	}
}

func size(window *os.File) api.TerminalInput {
	columns, rows, err := term.GetSize(window.Fd())
	if err != nil || columns == 0 || rows == 0 {
		columns, rows = 80, 24
	}
	return api.TerminalInput{Columns: uint16(columns), Rows: uint16(rows)}
}
