package client

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/catalog"
	"github.com/stepwind/stepwind/recorder/internal/storedir"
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
	options := workspace.Options{Exclude: local.Exclude, Keys: local.modelKeys, Disk: cmp.Or(request.DiskBytes, api.DefaultDisk), Notify: listener.Say}
	if c.daemon != nil {
		options.Store = c.daemon.store
	}
	files, err := workspace.Plan(ctx, dir, options)
	if err != nil {
		return session, err
	}
	defer files.Close()
	request.Source = &files.Source
	var earlier workspace.Earlier
	memo := c.copyMemo(dir, request, local.modelKeys)
	if memo != "" {
		earlier = workspace.LoadEarlier(memo)
	}
	if session, err = c.newWithCopy(ctx, files, earlier, request, listener); errors.Is(err, api.ReasonUnfitBase) {
		session, err = c.newWithCopy(ctx, files, workspace.Earlier{}, request, listener)
	}
	if err != nil {
		return session, err
	}
	if memo != "" {
		_ = files.Remember(memo, session.Head) // without it, the next copy is whole
	}
	if err := c.noteSource(session.ID, files.Source); err != nil {
		listener.Say(fmt.Sprintf("`stepwind apply` will have to be told the folder, as it could not be noted: %v", err))
	}
	return session, nil
}

// copyMemo names the file that says what the last such session has of a folder. It is empty if none could serve.
func (c *Client) copyMemo(dir string, request api.NewSession, hidden []string) string {
	if c.daemon == nil || len(request.Secrets) > 0 {
		return ""
	}
	if built, _ := catalog.In(c.daemon.store).Image(request.Image); built != nil { // its own files are the base
		return ""
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%q", append([]string{dir, request.WorkDir, request.Image, request.User}, hidden...)))
	return filepath.Join(storedir.Cache(c.daemon.store), "workspaces", fmt.Sprintf("%.16x", key))
}

// newWithCopy sends only what has changed since an earlier copy.
func (c *Client) newWithCopy(ctx context.Context, files *workspace.Copy, earlier workspace.Earlier, request api.NewSession, listener api.Listener) (jsonview.Session, error) {
	if kept := files.Reuse(earlier); len(kept) > 0 {
		list, err := c.Upload(ctx, strings.NewReader(strings.Join(kept, "\x00")))
		if err != nil {
			return jsonview.Session{}, err
		}
		defer c.DeleteUpload(list)
		request.WorkspaceBase = &api.WorkspaceBase{Step: earlier.Step, Kept: list.ID}
	}
	upload, err := c.uploadFrom(ctx, files.WriteTar)
	if err != nil {
		return jsonview.Session{}, fmt.Errorf("read the workspace: %w", err)
	}
	defer c.DeleteUpload(upload)
	request.Workspace = upload.ID
	return c.New(ctx, request, listener)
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
