package step

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/shared"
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

// mountShared gives an attempt the session's spaces as they are now. It fetches only
// what has changed since the parent step, and fails only if the machine does.
func (a *Attempt) mountShared(ctx context.Context) error {
	if len(a.session.Config.Shared)+len(a.parent.Shared) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, sharedLimit)
	defer cancel()
	database := sync.OnceValues(func() (*shared.DB, error) { return a.pipeline.database.get(ctx, a.pipeline.Store.Dir()) })
	a.staged = staging{object.Map{}, a.pipeline.Store}
	for _, p := range a.session.Config.Shared {
		seen, known := a.parent.ViewOf(p.Path, p.Space)
		m := &mount{
			View:   shared.View{SharedView: seen, Objects: a.staged, Secrets: a.secrets},
			author: fmt.Sprint(a.session.Name, "@", a.Number), readOnly: p.Mode == sessions.SharedReadOnly,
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
	if a.Machine == nil || a.Kind == sessions.KindStart { // Start shows them once the workspace is in
		return nil
	}
	return a.showShared()
}

// showShared brings the machine's copies up to the attempt's views, or says why they are behind.
func (a *Attempt) showShared() error {
	for _, m := range a.mounts {
		if m.failure != nil {
			a.Notices = append(a.Notices, fmt.Sprintf("%s may be out of date, and is as of version %d: %v", m.Path, m.Version, m.failure))
		}
	}
	for _, view := range a.parent.Shared {
		if !slices.ContainsFunc(a.mounts, func(m *mount) bool { return m.Path == view.Path }) {
			a.Notices = append(a.Notices, fmt.Sprintf("%s no longer has the files of the space %s, since shared paths do not travel with a session: to keep them, branch from step %d with --shared %[1]s=%[2]s:private", view.Path, view.Space, a.parent.Number))
		}
	}
	err := a.Machine.CopyShared(a.staged, a.sharedViews())
	if refusal, ok := errors.AsType[*guest.FileError](err); ok {
		a.Notices = append(a.Notices, "the sandbox's copy of the shared files is missing or out of date: "+refusal.Message)
		return nil
	}
	return err
}

// privately keeps an action's writes out of the database.
func privately(act Action) Action {
	return func(ctx context.Context, a *Attempt) error {
		for _, m := range a.mounts {
			m.Private = true
		}
		return act(ctx, a)
	}
}

func (a *Attempt) sharedViews() (views []sessions.SharedView) {
	for _, m := range a.mounts {
		views = append(views, m.SharedView)
	}
	return views
}

// sharedTrace returns what the attempt did through its views.
func (a *Attempt) sharedTrace() (trace sessions.Trace) {
	for _, m := range a.mounts {
		trace = trace.With(m.Trace)
	}
	return trace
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
