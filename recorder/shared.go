package recorder

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/inspect"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/shared"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/vmm/guest"
)

// This file gives each step its view of the session's shared paths, and the machine a copy of that.

// sharedLimit bounds each use of the shared database.
const sharedLimit = time.Minute

// mount is a shared path during one step.
type mount struct {
	shared.View
	author   string
	readOnly bool
	// failure is why the view could not be brought up to date.
	failure error
}

// staging keeps a step's new objects until it is committed, in whichever batch that turns out to be.
type staging struct {
	object.Map
	stored object.Getter
}

func (s staging) Get(id object.ID) ([]byte, error) {
	if data, ok := s.Map[id]; ok {
		return data, nil
	}
	return s.stored.Get(id)
}

// share gives an attempt the session's spaces as they are now. It fetches only what has changed since the parent step.
func (r *Recorder) share(ctx context.Context, a *attempt, session string, parent sessions.Record) {
	ctx, cancel := context.WithTimeout(ctx, sharedLimit)
	defer cancel()
	database := sync.OnceValues(func() (*shared.DB, error) { return r.database.get(ctx, r.store.Dir()) })
	a.staged = staging{object.Map{}, r.store}
	for _, p := range a.config.Shared {
		seen, known := parent.ViewOf(p.Path, p.Space)
		m := &mount{
			View:   shared.View{SharedView: seen, Objects: a.staged, Secrets: a.secrets()},
			author: fmt.Sprint(session, "@", a.Number), readOnly: p.Mode == sessions.SharedReadOnly,
		}
		a.mounts = append(a.mounts, m)
		if !known || p.Mode != sessions.SharedPrivate {
			var replaced bool
			if m.DB, m.failure = database(); m.failure == nil {
				replaced, m.failure = m.Refresh(ctx)
			}
			if replaced {
				a.Notices = append(a.Notices, fmt.Sprintf("the space %s is not the one that this session saw before: the shared database has been changed, or restored from a backup", p.Space))
			}
		}
		m.Private = m.Private || p.Mode == sessions.SharedPrivate
	}
}

// shareAtStart is share for step 0, which fails if the database does.
func (r *Recorder) shareAtStart(ctx context.Context, a *attempt, listener api.Listener) error {
	if len(a.config.Shared) == 0 {
		return nil
	}
	r.share(ctx, a, "", sessions.Record{})
	for _, m := range a.mounts {
		if m.failure != nil {
			return m.failure
		}
		if m.Version == 0 {
			listener.Say(fmt.Sprintf("the space %s is new, and empty", m.Space))
		}
		if hidden, more, _ := a.sandbox.Guest().List(ctx, guest.Reading{Path: m.Path, Max: 1}); more || len(hidden) > 0 { // there may be no such directory
			listener.Say(fmt.Sprintf("the space %s hides the files that were in %s; `stepwind shared put` copies files into a space", m.Space, m.Path))
		}
	}
	return a.sandbox.copyShared(a.staged, a.sharedViews())
}

// showShared brings the machine's copies up to the attempt's views, or says why they are behind. It fails only if the machine does.
func (a *attempt) showShared(parent sessions.Record) error {
	if len(a.mounts)+len(parent.Shared) == 0 {
		return nil
	}
	for _, m := range a.mounts {
		if m.failure != nil {
			a.Notices = append(a.Notices, fmt.Sprintf("%s may be out of date, and is as of version %d: %v", m.Path, m.Version, m.failure))
		}
	}
	for _, view := range parent.Shared {
		if !slices.ContainsFunc(a.mounts, func(m *mount) bool { return m.Path == view.Path }) {
			a.Notices = append(a.Notices, fmt.Sprintf("%s no longer has the files of the space %s, since shared paths do not travel with a session: to keep them, branch from step %d with --shared %[1]s=%[2]s:private", view.Path, view.Space, parent.Number))
		}
	}
	err := a.sandbox.copyShared(a.staged, a.sharedViews())
	if refusal, ok := errors.AsType[*guest.FileError](err); ok {
		a.Notices = append(a.Notices, "the sandbox's copy of the shared files is missing or out of date: "+refusal.Message)
		return nil
	}
	return err
}

// sharing makes an action start with the session's spaces as they are now.
func (r *Recorder) sharing(session string, parent sessions.Record, act action) action {
	return func(ctx context.Context, a *attempt) error {
		r.share(ctx, a, session, parent)
		if err := a.showShared(parent); err != nil {
			return err
		}
		return act(ctx, a)
	}
}

// privately keeps an action's writes out of the database.
func privately(act action) action {
	return func(ctx context.Context, a *attempt) error {
		for _, m := range a.mounts {
			m.Private = true
		}
		return act(ctx, a)
	}
}

func (a *attempt) sharedViews() (views []sessions.SharedView) {
	for _, m := range a.mounts {
		views = append(views, m.SharedView)
	}
	return views
}

// storeShared puts the attempt's views in its record, and returns what it did through them.
func (a *attempt) storeShared(objects object.Putter) (trace sessions.Trace, err error) {
	for _, data := range a.staged.Map {
		if _, err := objects.Put(data); err != nil {
			return trace, err
		}
	}
	a.Shared = a.sharedViews()
	for _, m := range a.mounts {
		trace = trace.With(m.Trace)
	}
	return trace, nil
}

// flag scans a step, and with it the shared files that others have written since its parent, which are in no trace.
func flag(inspector *inspect.Inspector, objects object.Getter, record *sessions.Record, parent sessions.Record, trace sessions.Trace) error {
	for _, view := range record.Shared {
		before, _ := parent.ViewOf(view.Path, view.Space)
		for change, err := range tree.Diff(tree.Open(objects, before.Files), tree.Open(objects, view.Files)) {
			if err != nil {
				return err
			}
			trace.Files = append(trace.Files, sessions.FileChange{Path: path.Join(view.Path, change.Path), After: change.After})
		}
	}
	return inspector.Flag(record, trace)
}

// copyShared is not cancelled, as the guest would go on writing during a snapshot.
func (b *sandbox) copyShared(objects object.Getter, views []sessions.SharedView) error {
	ctx, cancel := context.WithTimeoutCause(context.Background(), silenceLimit+shared.MaxSpaceSize/slowestCopy*time.Second, errSilent)
	defer cancel()
	var copies []guest.Copy
	for _, view := range views {
		copies = append(copies, guest.Copy{Dir: view.Path, Stamp: view.Files.String(), Files: func() (files []guest.CopiedFile, err error) {
			for entry, err := range tree.Open(objects, view.Files).Walk("/") {
				if err != nil {
					return nil, err
				}
				file := entry.File
				files = append(files, guest.CopiedFile{
					Path: entry.Path[1:], FileStamp: guest.FileStamp{Hash: file.Content.Root, Mode: file.Mode, ModTime: file.ModTime},
					Content: func() ([]byte, error) { return blob.Read(objects, file.Content, shared.MaxFileSize) },
				})
			}
			return files, nil
		}})
	}
	return b.Guest().SetCopies(ctx, copies)
}

// showAsThen gives a fork the shared files that its step saw, so that a check has the same answer on any day.
func (r *Recorder) showAsThen(b *sandbox, at sessions.Position) error {
	if len(at.Step.Shared) == 0 {
		return nil
	}
	if err := b.copyShared(r.store, at.Step.Shared); err != nil {
		return errors.Join(fmt.Errorf("copy the shared files of %s: %w", at, err), b.close())
	}
	return nil
}

// sharedAt returns the index of the shared path that holds a path, or -1, and the path within its space.
func sharedAt(config sessions.Config, name string) (int, string) {
	if !path.IsAbs(name) {
		name = config.WorkDir + "/" + name
	}
	for i, p := range config.Shared {
		if rest, inside := sessions.Below(p.Path, path.Clean(name)); inside {
			return i, rest
		}
	}
	return -1, ""
}
