package client

import (
	"context"
	"fmt"
	"os"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// Local names what a new session takes from this machine.
type Local struct {
	// Image is a directory, an archive, a registry reference or "host". Empty means the default.
	Image string
	// Kernel is a Linux kernel for a virtual machine to boot.
	Kernel string
	// Workspace is a directory to copy into the session's working directory.
	Workspace string
	// Secrets names variables of this process's environment, to pass as secrets.
	Secrets []string
}

// NewFrom is New for a session with local inputs, which it prepares and sends first.
func (c *Client) NewFrom(ctx context.Context, local Local, request api.NewSession, listener api.Listener) (_ jsonview.Session, err error) {
	if request.Secrets, err = ReadSecrets(local.Secrets, request.Secrets); err != nil {
		return jsonview.Session{}, err
	}
	if local.Workspace != "" {
		if info, err := os.Stat(local.Workspace); err != nil {
			return jsonview.Session{}, fmt.Errorf("read the workspace: %w", err)
		} else if !info.IsDir() {
			return jsonview.Session{}, fmt.Errorf("the workspace %s is not a directory", local.Workspace)
		}
		upload, err := c.UploadPath(ctx, local.Workspace, listener)
		if err != nil {
			return jsonview.Session{}, fmt.Errorf("read the workspace: %w", err)
		}
		defer c.DeleteUpload(upload)
		request.Workspace = upload.ID
	}
	if local.Kernel != "" {
		if request.Kernel, err = recorder.AddKernel(c.daemon.store, local.Kernel); err != nil {
			return jsonview.Session{}, err
		}
	}
	if local.Image != "" {
		img, err := recorder.Images(c.daemon.store).Resolve(ctx, local.Image, listener.Notice)
		if err != nil {
			return jsonview.Session{}, err
		}
		for _, warning := range img.Warnings {
			listener.Say(warning)
		}
		request.Image, request.ImageName = img.ID, local.Image
	}
	return c.New(ctx, request, listener)
}
