package client

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/bundle"
	"github.com/stepwind/stepwind/sessions/remote"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/transfer"
)

// Pull is remote.Pull for a recorder on another host. The sessions pass through a scratch store here, so the
// remote and its credentials are this machine's, and the recorder gets only the memory that comes now.
func (c *Client) Pull(ctx context.Context, from *remote.Remote, names []string, options remote.PullOptions, listener api.Listener) (pulled remote.Pulled, err error) {
	if options.Trust && !options.WithMemory {
		return pulled, sessions.Errorf(sessions.ErrInvalid, "a server cannot fetch memory from your remote later, so --trust needs --with-memory")
	}
	request := api.Pull{Name: options.Name, Trust: options.Trust, Places: map[string]transfer.Place{}}
	err = withScratch(func(scratch *store.Store) error {
		fetched, err := from.Pull(ctx, scratch, names, remote.PullOptions{WithMemory: options.WithMemory})
		if err != nil && len(fetched.Sessions) > 0 {
			return fmt.Errorf("nothing was sent to the server, because here %w", err)
		} else if err != nil {
			return err
		}
		pulled.Bytes = fetched.Bytes
		for _, session := range fetched.Sessions {
			request.Places[session.ID] = session.Place
			steps, err := scratch.Steps(session.Head, 0, session.Steps)
			if err != nil {
				return err
			}
			if slices.ContainsFunc(steps, func(step sessions.Step) bool { return step.Snapshot == sessions.SnapshotRemote }) {
				listener.Say(fmt.Sprintf("the remote has memory for %s, which a server gets only with --with-memory", session.Place.Name))
			}
		}
		// Nothing is held back, since it goes to the store that the user is pulling into.
		export, err := transfer.Prepare(ctx, scratch, slices.Collect(maps.Keys(request.Places)), transfer.ExportOptions{WithMemory: options.WithMemory, AllowSecrets: true})
		if err != nil {
			return err
		}
		defer export.Release()
		upload, err := c.uploadFrom(ctx, func(w io.Writer) error {
			_, err := bundle.Write(ctx, w, scratch, export)
			return err
		})
		request.Upload = upload.ID
		return err
	})
	if err != nil {
		return pulled, err
	}
	defer c.DeleteUpload(api.Upload{ID: request.Upload})
	arrived, err := api.PullRoute.Call(ctx, c, "", request, listener)
	reader := c.NewReader()
	for _, one := range arrived {
		session, err := reader.Session(one.ID)
		if err != nil {
			return pulled, fmt.Errorf("%s was pulled, but cannot be read: %w", one.Name, err)
		}
		pulled.Sessions = append(pulled.Sessions, transfer.Pulled{
			Imported: transfer.Imported{Session: session, Existed: one.Existed, Wanted: one.Wanted}, Added: one.StepsAdded, Apart: one.Apart,
		})
	}
	return pulled, err
}
