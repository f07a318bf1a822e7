package recorder

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/lifetime"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/bundle"
	"github.com/stepwind/stepwind/sessions/transfer"
)

// Pull finishes a pull whose sessions a client has fetched and uploaded. Unlike Import, it moves on a session that has grown.
func (r *Recorder) Pull(ctx context.Context, request api.Pull, listener api.Listener) ([]transfer.Pulled, error) {
	return lifetime.Run(ctx, r.parts.Work, func(ctx context.Context) ([]transfer.Pulled, error) {
		file, err := r.parts.Uploads.Open(request.Upload)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source, err := bundle.Open(ctx, file)
		if err != nil {
			return nil, fmt.Errorf("read the uploaded bundle: %w", err)
		}
		defer r.parts.Events.SessionsChanged("")
		for _, name := range request.Names() {
			if err := r.sessions.Hold(ctx, name); err != nil {
				return nil, err
			}
		}
		pulled, err := transfer.Follow(ctx, r.Store(), source, request.Places, transfer.PullOptions{
			ImportOptions: transfer.ImportOptions{Name: request.Name, Trust: request.Trust},
			Stop: func(session sessions.Session) (err error) {
				if slices.ContainsFunc(r.Machines(), func(m api.Machine) bool { return m.SessionID == session.ID }) {
					listener.Say(fmt.Sprintf("stopping the machine of %s, which the remote's is ahead of", session.Name))
					_, err = r.sessions.Stop(ctx, session.ID)
				}
				return err
			},
		})
		for _, one := range pulled {
			err = cmp.Or(err, r.sessions.Upload(one.Name, true))
		}
		return pulled, err
	})
}
