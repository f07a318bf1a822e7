package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/workspace"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/store"
)

// newWithWorkspace is New for a session that starts with a copy of a project's folder.
func (c *Client) newWithWorkspace(ctx context.Context, local Local, request api.NewSession, listener api.Listener) (session jsonview.Session, err error) {
	dir, err := workspace.Locate(local.Workspace)
	if err != nil {
		return session, err
	}
	options := workspace.Options{Exclude: local.Exclude, Disk: cmp.Or(request.DiskBytes, api.DefaultDisk), Notify: listener.Say}
	if c.daemon != nil {
		options.Store = c.daemon.store
	}
	files, err := workspace.Plan(ctx, dir, options)
	if err != nil {
		return session, err
	}
	defer files.Close()
	upload, err := c.uploadFrom(ctx, files.WriteTar)
	if err != nil {
		return session, fmt.Errorf("read the workspace: %w", err)
	}
	defer c.DeleteUpload(upload)
	request.Workspace, request.Source = upload.ID, &files.Source
	if session, err = c.New(ctx, request, listener); err != nil {
		return session, err
	}
	if err := c.noteSource(session.ID, files.Source); err != nil {
		listener.Say(fmt.Sprintf("`stepwind apply` will have to be told the folder, as it could not be noted: %v", err))
	}
	return session, nil
}

// noteSource writes straight to the store. `apply` writes to this folder unasked, so no request may name it.
func (c *Client) noteSource(sessionID string, source sessions.Source) error {
	if c.daemon == nil {
		return nil
	}
	local, err := store.Open(c.daemon.store)
	if err != nil {
		return err
	}
	err = local.Update(func(tx *store.Tx) error {
		_, err := tx.SetDetails(sessionID, func(d *sessions.Details) { d.Source = &source })
		return err
	})
	return errors.Join(err, local.Close())
}
