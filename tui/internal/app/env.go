// Package app holds what the screens share about sessions: the catalogue,
// the recorder, and the actions that work on a step wherever it is selected.
package app

import (
	"context"
	"errors"
	"io"

	"github.com/stepwind/stepwind/diffview/testrun"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/recorder/files"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/ui"
	"github.com/stepwind/stepwind/vmm/image"
)

// Env is a screen's way to everything outside it.
type Env struct {
	*ui.Desk
	Navigator
	Reader sessions.Reader
	// Client makes every change. Without one the store can only be looked at.
	Client  *client.Client
	Images  *image.Cache
	Catalog *Catalog
	Offers  []Offer

	// marks are A and B of a comparison to come.
	marks   []sessions.Position
	history []ui.Snippet
	// harness is the command of the last retry.
	harness string
	// jobs counts the changes that the recorder is still making for us.
	jobs        int
	attachment  attachment
	preparation preparation
	flags       map[string]*sessionFlags
	tests       ui.Cache[string, testrun.Result]
}

// Offer is a way to start, for an empty store.
type Offer struct {
	Title, Command string
	Take           func()
}

// Navigator moves between screens.
type Navigator interface {
	// ShowStep opens the timeline of the session with an ID, at a step or at its Head.
	ShowStep(session string, number int)
	ShowComparison(a, b sessions.Position)
	// RunAside runs code on a throwaway fork of a session that holds its calls, and shows the result.
	RunAside(sessions.Session, ui.Snippet)
	// Push opens a screen over the present one, until the user goes back.
	Push(Screen)
}

// Head stands for a session's last step, whichever that becomes.
const Head = -1

// Screen is one full view.
type Screen interface {
	Frame() *ui.Frame
	Heading() Heading
	// Actions lists what keys do in all of its panes.
	Actions() []ui.Action
	// Refresh follows the catalogue. It returns false if what the screen showed is gone.
	Refresh() bool
	// Close cancels the screen's work.
	Close()
}

// Heading is a screen's part of the header, as safe text. Only its Name shows once another screen covers it.
type Heading struct{ Name, Detail, Status string }

// Working reports whether quitting now would cut a change short.
func (e *Env) Working() bool { return e.jobs > 0 }

// A Job is a request to the recorder. It runs in the background, and its listener shows progress.
type Job func(context.Context, api.Listener) error

// Change does a job, and calls done once the catalogue shows its result.
func (e *Env) Change(label string, job Job, done func()) {
	e.Attempt(label, job, func(err error) {
		if err != nil {
			e.Fail(err)
			return
		}
		done()
	})
}

// Attempt is Change for a caller that deals with failure itself.
func (e *Env) Attempt(label string, job Job, done func(error)) {
	if e.Client == nil {
		done(errNoRecorder)
		return
	}
	task := new(ui.Task)
	listener := api.Listener{Notice: func(notice string) { e.Loop.Post(func() { task.Relabel(label + ": " + notice) }) }}
	e.jobs++
	ui.Start(e.Loop, task, label, func(ctx context.Context) (struct{}, error) {
		err := job(ctx, listener)
		if err != nil && ctx.Err() != nil {
			err = ctx.Err() // the recorder's words for it lose their class on the way
		}
		return struct{}{}, err
	}, func(_ struct{}, err error) {
		e.jobs--
		e.Catalog.Refresh(func() { done(err) })
	})
}

var errNoRecorder = errors.New("these sessions are open for looking only")

// Files returns the file system at a step. It reads the store, so it belongs in a task.
func (e *Env) Files(at sessions.Position) (*files.View, error) {
	return files.Open(e.Reader, e.Images, at)
}

// Open reads a file at a step, through a reader that masks as much as is wanted. It belongs in a task.
func (e *Env) Open(r sessions.Reader, at sessions.Position, name string) (io.ReadCloser, error) {
	system, err := files.Open(r, e.Images, at)
	if err != nil {
		return nil, err
	}
	entry, err := system.Stat(name)
	if err != nil {
		return nil, err
	}
	return system.Read(entry)
}

// Resolve looks up a ref in the background.
func (e *Env) Resolve(ref string, done func(sessions.Position)) {
	ui.Start(e.Loop, new(ui.Task), "", func(context.Context) (sessions.Position, error) {
		return sessions.Resolve(e.Reader, ref)
	}, ui.OrFail(e.Loop, done))
}

// ShowNamed opens a session's timeline at its head.
func (e *Env) ShowNamed(name string) {
	if session, ok := e.Catalog.Named(name); ok {
		e.ShowStep(session.ID, Head)
	}
}
