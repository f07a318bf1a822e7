package client

import (
	"cmp"
	"context"
	"path"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/storedir"
	"github.com/stepwind/stepwind/recorder/internal/toolchain"
	"github.com/stepwind/stepwind/recorder/internal/workspace"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/image"
)

// addToolchain extends the host image with the user's own programs. The request gets only the new image's ID.
func (c *Client) addToolchain(ctx context.Context, local Local, request *api.NewSession, listener api.Listener) (err error) {
	onHost := cmp.Or(local.Image, request.Image, image.Default()) == image.Host
	switch {
	case len(local.With) > 0 && c.server != nil:
		return sessions.Errorf(sessions.ErrInvalid, "%s cannot be shown to a sandbox on a server: copy it in with `stepwind put`", local.With[0])
	case len(local.With) > 0 && !onHost:
		return sessions.Errorf(sessions.ErrInvalid, "%s can be shown only on the host image: leave out --image, or copy it in with `stepwind put`", local.With[0])
	case c.server != nil || !onHost:
		return nil
	}
	wanted := toolchain.Request{WorkDir: path.Clean(cmp.Or(request.WorkDir, api.DefaultWorkDir)), With: local.With, OnlyWith: local.NoToolchain}
	if local.Workspace != "" {
		if wanted.Workspace, err = workspace.Locate(local.Workspace); err != nil {
			return err
		}
	}
	found, err := toolchain.Find(ctx, wanted)
	if err != nil {
		return sessions.Errorf(sessions.ErrInvalid, "%w", err)
	}
	img, err := storedir.Images(c.daemon.store).ExtendHost(ctx, found.Additions, listener.Notice)
	if err != nil {
		return err
	}
	for _, notice := range found.Notices {
		listener.Say(notice)
	}
	request.Image, request.ImageName = img.ID, image.Host
	return nil
}
