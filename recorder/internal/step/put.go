package step

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/uploads"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

// Put is the call that copies an upload into the sandbox. If the upload could not be opened, missing says why.
func Put(request api.Put, archive *uploads.File, missing error) Call {
	c := Call{Caller: request.Caller, Invalid: missing, options: uploads.Checksum(request.Upload) + " " + request.Name}
	c.Path, c.Kind, c.Command = request.Path, sessions.KindWrite, "put "+request.Path
	if request.Path == "" || strings.Contains(request.Path, "\x00") {
		c.Invalid = invalid("%q is not a path to put files at", request.Path)
	}
	c.Run = func(_ context.Context, a *Attempt) error {
		written, err := a.extract(archive.Reader(), request)
		if err == nil {
			a.Command = "put " + written
		}
		return a.EndFileStep(err)
	}
	return c
}

// Start is step 0, which copies in the workspace, and an agent's settings into its home. Either may be nil.
// Unlike a later step, it fails if the shared database does.
func Start(workspace *uploads.File, source *sessions.Source, settings *uploads.File, home string) (d Draft) {
	d.Kind = sessions.KindStart
	d.Run = func(ctx context.Context, a *Attempt) error {
		a.Dir = a.session.Config.WorkDir
		defer func() { a.Duration = time.Since(a.Started) }()
		if workspace != nil {
			if _, err := a.Machine.Extract(workspace.Reader(), api.Put{Path: a.Dir}); err != nil {
				return fmt.Errorf("copy the workspace: %w", err)
			}
		}
		if workspace != nil && source != nil {
			if err := a.linkToWorkspace(source.Dir); err != nil {
				return fmt.Errorf("link %s to the workspace: %w", source.Dir, err)
			}
		}
		if settings != nil {
			if _, err := a.Machine.Extract(settings.Reader(), api.Put{Path: home}); err != nil {
				return fmt.Errorf("copy the agent's settings: %w", err)
			}
		}
		for _, m := range a.mounts {
			if m.failure != nil {
				return m.failure
			}
			if m.Version == 0 {
				a.listener.Say(fmt.Sprintf("the space %s is new, and empty", m.Space))
			}
			if hidden, more, _ := a.Machine.Guest().List(ctx, guest.Reading{Path: m.Path, Max: 1}); more || len(hidden) > 0 { // there may be no such directory
				a.listener.Say(fmt.Sprintf("the space %s hides the files that were in %s; `stepwind shared put` copies files into a space", m.Space, m.Path))
			}
		}
		if len(a.mounts) == 0 {
			return nil
		}
		return a.Machine.CopyShared(a.staged, a.sharedViews())
	}
	return d
}
