package client

import (
	"context"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/catalog"
	"github.com/stepwind/stepwind/recorder/internal/storedir"
	"github.com/stepwind/stepwind/sessions"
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
	// Exclude has patterns, in the syntax of .gitignore, for what to leave out of that copy.
	Exclude []string
	// Secrets names variables of this process's environment, to pass as secrets.
	Secrets []string
	// Allow names presets of hosts, such as "packages", which follow this user's mirror settings.
	Allow []string
	// With names files, folders and programs for the host image to show, read-only, at their own paths.
	With []string
	// NoToolchain keeps the host image from showing what this process's PATH and the workspace lead to.
	NoToolchain bool

	// modelKeys must not be in the copy of the workspace.
	modelKeys []string
}

// NewFrom is New for a session with local inputs, which it prepares and sends first.
func (c *Client) NewFrom(ctx context.Context, local Local, request api.NewSession, listener api.Listener) (_ jsonview.Session, err error) {
	if request, err = c.Complete(ctx, local, request, listener); err != nil {
		return jsonview.Session{}, err
	}
	if local.Workspace != "" {
		return c.newWithWorkspace(ctx, local, request, listener)
	}
	return c.New(ctx, request, listener)
}

// Complete adds all of a session's local inputs to its request, but for its workspace.
func (c *Client) Complete(ctx context.Context, local Local, request api.NewSession, listener api.Listener) (api.NewSession, error) {
	grants, err := local.addGrants(ctx, api.Changes{AllowHosts: request.AllowHosts, Secrets: request.Secrets, Env: request.Env, SetupFiles: request.SetupFiles}, listener)
	if err != nil {
		return request, err
	}
	request.AllowHosts, request.Secrets, request.Env, request.SetupFiles = grants.AllowHosts, grants.Secrets, grants.Env, grants.SetupFiles
	if len(local.Exclude) > 0 && local.Workspace == "" {
		return request, sessions.Errorf(sessions.ErrInvalid, "--exclude needs --workspace, whose files it leaves out")
	}
	if err := c.nameImage(ctx, local, &request, listener); err != nil {
		return request, err
	}
	if err := c.addToolchain(ctx, local, &request, listener); err != nil {
		return request, err
	}
	return request, nil
}

// nameImage puts the image and the kernel into a request, as the IDs that the store knows them by.
func (c *Client) nameImage(ctx context.Context, local Local, request *api.NewSession, listener api.Listener) (err error) {
	if local.Kernel != "" {
		if c.server != nil {
			return sessions.Errorf(sessions.ErrInvalid, "a kernel cannot be sent to a server: leave out --kernel, or start the session on the server's host")
		}
		if request.Kernel, err = storedir.AddKernel(c.daemon.store, local.Kernel); err != nil {
			return err
		}
	}
	if local.Image != "" {
		request.ImageName = local.Image
		request.Image, err = c.findImage(ctx, local.Image, listener)
	}
	return err
}

// findImage returns what a request should call an image. For a local store it
// fetches or unpacks the image if need be. A server must have it already.
func (c *Client) findImage(ctx context.Context, ref string, listener api.Listener) (string, error) {
	if c.server != nil {
		return ref, nil
	}
	if built, err := catalog.In(c.daemon.store).Image(ref); built != nil || err != nil {
		return ref, err
	}
	img, err := storedir.Images(c.daemon.store).Resolve(ctx, ref, listener.Notice)
	if err != nil {
		return "", err
	}
	for _, warning := range img.Warnings {
		listener.Say(warning)
	}
	return img.ID, nil
}
